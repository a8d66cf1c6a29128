"""A second device that computes on the CPU, but notes what CUDA would refuse and where the host would wait for it.

    with watching() as seen:
        result = op(points.to(DEVICE))
    assert not seen.waits

It cannot show CUDA's speed, memory, rounding or order of sums, nor run code that asks for `cuda` by name.
Where there is a real GPU, `watching` counts the waits for that one too.
"""

import sys
import warnings
from collections import Counter
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils.backend_registration import _DummyBackendModule, _setup_privateuseone_for_python_backend

ROOT = str(Path(__file__).parents[1])
FACTORIES = ("empty.memory_format", "empty_strided", "arange", "arange.start", "arange.start_step", "linspace")
FACTORIES += ("logspace", "eye", "eye.m", "triu_indices", "tril_indices", "randperm", "randperm.generator")
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
FLOATS_ONLY = {"mm", "bmm", "mv", "dot", "addmm", "addmv", "baddbmm", "convolution"}
# Their result's size, or an error code, has to reach the host.
WAITING = {
    "_local_scalar_dense", "nonzero", "masked_select", "_unique", "_unique2", "unique_dim", "unique_consecutive",
    "bincount", "equal", "allclose", "_linalg_check_errors", "_linalg_eigh", "_linalg_svd", "linalg_eig",
    "linalg_pinv", "linalg_lstsq",
}  # fmt: skip


@dataclass
class Seen:
    """Counts by "file:line what". `refused` would raise on CUDA; at `waits` the host would stop for the device."""

    refused: Counter = field(default_factory=Counter)
    waits: Counter = field(default_factory=Counter)
    operations: int = 0


watchers = []


@contextmanager
def watching():
    """Count what happens on the device, and fail at the end with everything that CUDA would have refused."""
    watchers.append(seen := Seen())
    try:
        real_waits = noting_cuda_waits() if torch.cuda.is_available() else nullcontext()
        with torch.autograd.set_multithreading_enabled(False), real_waits:
            yield seen
    finally:
        watchers.pop()
        assert not seen.refused, "CUDA would refuse:\n" + "\n".join(seen.refused)


@contextmanager
def noting_cuda_waits():
    """Torch can warn of each call that waits for CUDA."""

    def on_warning(message, *_):
        if "called a synchronizing CUDA operation" in str(message):
            note("waits", "on CUDA")

    with warnings.catch_warnings(action="always"):
        warnings.showwarning, before = on_warning, torch.cuda.get_sync_debug_mode()
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode(before)


def note(kind, what):
    frame = sys._getframe()
    while frame.f_back and (not is_ours(name := frame.f_code.co_filename) or name == __file__):
        frame = frame.f_back
    for seen in watchers:
        getattr(seen, kind)[f"{frame.f_code.co_filename.removeprefix(ROOT)[1:]}:{frame.f_lineno} {what}"] += 1


def is_ours(name):
    return name.startswith(ROOT) and "site-packages" not in name


class OnDevice(torch.Tensor):
    """Wraps the CPU tensor `held`."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, held.shape, held.stride(), held.storage_offset(), dtype=held.dtype, device=DEVICE
        )
        tensor.held = held
        return tensor

    def __repr__(self):
        return f"OnDevice({self.held})"

    def __format__(self, form):
        return format(self.cpu(), form)

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self, *, force=False):
        if not force:
            note("refused", "numpy() of a tensor on the device")
        return self.detach().cpu().numpy()

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        check(op, args, kwargs)
        leaving = torch.device(kwargs.get("device") or DEVICE).type == "cpu"
        if leaving and op.__name__.startswith("_to_copy"):
            note("waits", "copy to the host")
        if op is torch.ops.aten._conj.default:
            op = torch.ops.aten.conj_physical.default  # a wrapper would lose the view's flag
        named = {name: "cpu" if name == "device" else changed(value, held) for name, value in kwargs.items()}
        result = op(*changed(args, held), **named)
        if leaving:
            return result
        if op.__name__.startswith("copy_"):
            return args[0]
        for out in kwargs.values():
            if isinstance(out, OnDevice) and out.shape != out.held.shape:
                out.data = OnDevice(out.held)
        result = changed(result, OnDevice)
        return return_and_correct_aliasing(op, args, kwargs, result) if op._schema.is_mutable else result


def held(tensor):
    return getattr(tensor, "held", tensor)


def changed(value, change):
    """Torch's own pytree would take most of the time."""
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(changed(part, change) for part in value)
    return change(value) if isinstance(value, torch.Tensor) else value


def check(op, args, kwargs):
    """CUDA's rules: one device, apart from copies, single numbers, and indices that come from the host."""
    name, given = op.overloadpacket.__name__, (*args, *kwargs.values())
    leaves = [leaf for value in given for leaf in (value if isinstance(value, list) else [value])]
    for seen in watchers:
        seen.operations += 1
    if name in INDEXING:
        indices = [index for index in args[1] if index is not None]
        if any(isinstance(index, OnDevice) and index.dtype == torch.bool for index in indices):
            filling = name != "index" and len(indices) == 1 and not isinstance(args[2], OnDevice)
            if not filling:
                note("waits", "indexing by a mask")
        leaves = [args[0], *args[2:]]
    on_host = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor) and not isinstance(leaf, OnDevice)]
    if name == "copy_":
        if not isinstance(args[0], OnDevice):
            note("waits", "copy to the host")
    elif any(tensor.ndim for tensor in on_host) or (name.endswith("_") and any(t is args[0] for t in on_host)):
        note("refused", f"{name} mixes devices")
    if any(isinstance(leaf, torch.Generator) for leaf in leaves):
        note("refused", f"{name} with a CPU generator")
    if name in FLOATS_ONLY and not (args[0].is_floating_point() or args[0].is_complex()):
        note("refused", f"{name} of integers")
    if name == "linalg_lstsq" and kwargs.get("driver") != "gels":
        note("refused", "lstsq needs full rank on CUDA: give driver='gels' if that holds")
    if name in WAITING or (op is torch.ops.aten.repeat_interleave.Tensor and kwargs.get("output_size") is None):
        note("waits", name)


def factory(name):
    packet, _, overload = name.partition(".")
    op = getattr(getattr(torch.ops.aten, packet), overload or "default")

    def make(*args, **kwargs):
        check(op, args, kwargs)
        return OnDevice(op(*args, **kwargs | {"device": "cpu"}))

    return make


def copy_from(source, target, non_blocking=False):
    """`torch.tensor` copies without asking `__torch_dispatch__`."""
    held(target).copy_(held(source))
    return target


class Backend(_DummyBackendModule):
    def is_available(self):
        return bool(watchers)

    def get_amp_supported_dtype(self):
        return [torch.bfloat16, torch.float16]


# A name makes it torch's accelerator, without which `backward` would ask CUDA's driver for a stream.
NAME = None if torch.cuda.is_available() else "simulated"
_setup_privateuseone_for_python_backend(NAME, Backend())
DEVICE = torch.device(NAME or "privateuseone", 0)
library = torch.library.Library("aten", "IMPL")
for name in FACTORIES:
    library.impl(name, factory(name), "PrivateUse1")
library.impl("_copy_from", copy_from, "PrivateUse1")
