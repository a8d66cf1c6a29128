"""Import Lightning without the packages that it loads but does not use here.

For two base classes it loads all of torchmetrics, and with that torchvision, matplotlib and scipy.signal. For one
`isinstance` it loads torch's compiler. Together they take several times as long as Lightning itself.
"""

import gc
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, module_from_spec
from types import ModuleType
from typing import Any

# No module that facekit gives to a Trainer is compiled as a whole, summarised or plotted.
UNUSED = ("torch._dynamo", "torch.utils.flop_counter", "torchmetrics.utilities.plot")


class LeanLightning:
    """An entry of `sys.meta_path` that waits for the first import of Lightning."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name, path) if name == "lightning" else None
        if spec:
            spec.loader.exec_module = _stand_ins()(spec.loader.exec_module)
        return spec


class _Unused(ModuleType):
    """Every name in it is an empty class, apart from the decorator that `torch.compiler.disable` asks for."""

    def __getattr__(self, name: str) -> type:
        if name.startswith("__"):
            raise AttributeError(name)
        return type(name, (), {})

    @staticmethod
    def disable(function: Any, *_: Any, **__: Any) -> Any:
        return function


@contextmanager
def _stand_ins() -> Iterator[None]:
    """They last for that import only: whatever imports one of these packages later gets the whole of it."""
    gc.disable()
    torch = import_module("torch")
    missing = tuple(name for name in (*UNUSED, "torchmetrics") if name not in sys.modules)
    try:
        sys.modules.update({name: _Unused(name) for name in UNUSED if name in missing})
        vars(torch)["_dynamo"] = sys.modules["torch._dynamo"]
        if "torchmetrics" in missing:
            _base_metrics()
        yield
    finally:
        for name in [name for name in sys.modules if name.startswith(missing)]:
            del sys.modules[name]
        if "torch._dynamo" in missing:
            del vars(torch)["_dynamo"]
        gc.freeze()
        gc.enable()


def _base_metrics() -> None:
    """The real base classes, which `self.log` needs, without the `__init__` that imports every metric."""
    package: Any = module_from_spec(find_spec("torchmetrics"))  # type: ignore[arg-type]
    sys.modules["torchmetrics"] = package
    package._logger = logging.getLogger("torchmetrics")
    package.__version__ = import_module("torchmetrics.__about__").__version__
    import_module("torchmetrics.utilities")  # first, because it and the base classes import each other
    classes = import_module("torchmetrics.collections")
    package.Metric, package.MetricCollection = classes.Metric, classes.MetricCollection
