"""Counts the arithmetic that torch does, for a candidate and for its reference alike.

A product of matrices counts its multiplications and additions. Any other operation counts its elements, times the
passes that it would take in elementwise steps. Allocating, copying and converting count nothing, and nor do the
comparisons with which a wrapper checks its inputs.
"""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils.flop_counter import flop_registry

from specrun.tensors import nested
from specrun.tensors.modes import CallMode

_FREE = re.compile(
    r"^(new_)?(empty|zeros|ones|full)|^(fill|zero|set|resize|copy|to_copy|to|clone|contiguous|cat|stack|repeat|arange"
    r"|constant_pad_nd|unsafe_view|lift_fresh|lift_fresh_copy|detach|scalar_tensor|record_stream|local_scalar_dense)$"
)
_SEVERAL_PASSES = re.compile(
    r"softmax|logsumexp|norm$|norm_|^(var|std|gelu|silu|mish|softplus|[cs]?elu|hardswish|log_sigmoid)|(mse|l1|huber)_loss"
)
PASSES = 5
_PRODUCTS = ("mm", "addmm", "bmm", "baddbmm", "addbmm", "mv", "addmv", "dot", "vdot", "int_mm", "addmm_activation")
_LEAVING_TORCH = ("numpy", "tolist", "item", "__array__", "__dlpack__", "__float__")


class WorkCounter(CallMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.by_operation: dict[str, float] = {}
        self.floats_taken_out = 0  # into NumPy or Python, where their work cannot be seen
        self._is_on, self._paused = False, set[int]()  # the second holds threads

    @property
    def total(self) -> float:
        return sum(self.by_operation.values())

    @property
    def is_counting(self) -> bool:
        return self._is_on and threading.get_ident() not in self._paused

    @contextmanager
    def counting(self) -> Iterator[None]:
        self._is_on = True
        try:
            yield
        finally:
            self._is_on = False

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For this thread."""
        self._paused.add(threading.get_ident())
        try:
            yield
        finally:
            self._paused.discard(threading.get_ident())

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        if self.is_counting and isinstance(func, torch._ops.OpOverload) and not func.is_view:
            name = func.overloadpacket.__name__.strip("_")
            if func.namespace == "aten" and not _FREE.search(name):
                self.by_operation[name] = self.by_operation.get(name, 0) + _work(func, name, args, kwargs, result)
        return result


def _work(func: Any, name: str, args: Any, kwargs: Any, result: Any) -> float:
    if name in _PRODUCTS:  # not all of their spellings have a formula in torch
        left, right = nested.tensors_in(args)[-2:]
        return float(2 * left.numel() * (right.shape[-1] if right.ndim > 1 else 1))
    if formula := flop_registry.get(func.overloadpacket):
        return float(formula(*args, **kwargs, out_val=result))
    if "dot_product" in name:  # the host's attention has no formula there
        queries, keys = args[1:3] if "backward" in name else args[:2]
        return float(4 * queries.numel() * keys.shape[-2])
    if isinstance(result, torch.Tensor) and result.dtype == torch.bool:
        return 0.0
    is_a_lookup = name in ("index", "index_select", "gather", "embedding")  # which reads little of its table
    elements = max(map(torch.numel, nested.tensors_in(result if is_a_lookup else (args, result))), default=0)
    return float(elements * (PASSES if _SEVERAL_PASSES.search(name) else 1))


class LeavingTorch(TorchFunctionMode):
    def __init__(self, counter: WorkCounter) -> None:
        super().__init__()
        self._counter = counter

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_leaving = self._counter.is_counting and getattr(func, "__name__", "") in _LEAVING_TORCH
        if is_leaving and args[0].is_floating_point():  # integers are lengths and offsets, which wrappers do read
            self._counter.floats_taken_out += args[0].numel()
        return func(*args, **(kwargs or {}))
