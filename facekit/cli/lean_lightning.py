"""Import Lightning without the packages that it loads but does not use here.

For two base classes it loads all of torchmetrics, and with that torchvision and scipy.signal. For one `isinstance`
it loads torch's compiler. Together they take several times as long as Lightning itself.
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


class LeanLightning:
    """An entry of `sys.meta_path` that waits for the first import of Lightning."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name, path) if name == "lightning" else None
        if spec:
            spec.loader.exec_module = _stand_ins()(spec.loader.exec_module)
        return spec


@contextmanager
def _stand_ins() -> Iterator[None]:
    """They last for that import only: whatever imports one of these packages later gets the whole of it."""
    gc.disable()
    import_module("torch")
    missing = [name for name in STAND_INS if name not in sys.modules]
    try:
        for name in missing:
            STAND_INS[name](name)
        yield
    finally:
        for name in [name for name in sys.modules if name.startswith(tuple(missing))]:
            parent, _, child = name.rpartition(".")
            del sys.modules[name]
            if parent and name in missing:
                vars(sys.modules[parent]).pop(child, None)
        gc.freeze()
        gc.enable()


def _compiler(name: str) -> None:
    """No module that facekit gives to a Trainer is compiled as a whole."""
    module: Any = sys.modules.setdefault(name, ModuleType(name))
    module.OptimizedModule = type("OptimizedModule", (), {})
    module.disable = lambda function, *_, **__: function
    vars(sys.modules["torch"])["_dynamo"] = module


def _flop_counter(name: str) -> None:
    """It imports triton, and serves the model summary, which facekit turns off."""
    module: Any = sys.modules.setdefault(name, ModuleType(name))
    module.FlopCounterMode = type("FlopCounterMode", (), {})


def _metrics(name: str) -> None:
    """The real base classes, without the package's `__init__`, which imports every metric."""
    module: Any = sys.modules.setdefault(name, module_from_spec(find_spec(name)))  # type: ignore[arg-type]
    module._logger = logging.getLogger(name)
    module.__version__ = import_module(f"{name}.__about__").__version__
    import_module(f"{name}.utilities")  # first, because it and the base classes import each other
    classes = import_module(f"{name}.collections")
    module.Metric, module.MetricCollection = classes.Metric, classes.MetricCollection


STAND_INS = {"torch._dynamo": _compiler, "torch.utils.flop_counter": _flop_counter, "torchmetrics": _metrics}
