"""Tells which elements of a `torch.empty` tensor nothing has written yet.

Such a tensor starts with a mark in each element. Whoever writes it, torch, a kernel or an extension, wipes that out.
A float's mark is next to zero, as fresh memory is: NaN would change the result of a test that is lucky.
"""

import functools
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

import torch
import torch.utils._device

import specrun
from specrun.backends.wrapping import hidden_from_dynamo, replaced
from specrun.model.location import Location
from specrun.subjects.launch.quiet import is_capturing, unobserved
from specrun.tensors.convert import bits_of, integer_like

MOST_BYTES = 2**30  # of the tensors that one launch reaches; a larger one needs no mark either
_MARKS = {
    torch.float16: 0x8155 - 2**16,
    torch.bfloat16: 0x8055 - 2**16,
    torch.float32: 0x00A5_5A50,
    torch.float64: 0x0015_A55A_A55A_A550,
    torch.int32: 0x5A5A_A55B,
    torch.int64: 0x5A5A_A55A_A55A_A55B,
}
_SMALLEST_NORMAL = {torch.float16: 0x400, torch.bfloat16: 0x80}
_FEW = 1024  # elements, among which a single mark is no chance
_RUN = 4
_CHANCE = 16  # a value that is broadcast makes runs too, but then hardly one subnormal in so many is the mark
_NOT_THE_TESTS = tuple(os.path.dirname(str(package.__file__)) + os.sep for package in (torch, specrun))
_C: Any = torch._C


class Allocation(NamedTuple):
    dtype: torch.dtype
    at: Location


@contextmanager
def marking() -> Iterator[None]:
    # torch knows its functions by identity, and lists them on first use: let it list the real ones.
    torch.utils._device._device_constructors()
    torch.jit._builtins._get_builtin_table()  # type: ignore[no-untyped-call]
    with ExitStack() as undo:
        for name in ("empty", "empty_like", "empty_strided"):
            stand_in = _marking(getattr(torch, name))
            torch.jit._builtins._register_builtin(stand_in, f"aten::{name}")
            stand_in.__qualname__ = name  # by which pickle finds it
            undo.enter_context(replaced(torch, name, stand_in))
        for name in ("new_empty", "new_empty_strided"):
            undo.enter_context(replaced(torch.Tensor, name, _marking(getattr(torch.Tensor, name))))
        yield


def _marking(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def allocate(*args: Any, **kwargs: Any) -> Any:
        tensor = original(*args, **kwargs)
        if not torch.compiler.is_compiling() and kwargs.get("out") is None:
            caller = sys._getframe(1)
            _mark(tensor, Location(caller.f_code.co_filename, caller.f_lineno))
        return tensor

    return hidden_from_dynamo(allocate)


def _mark(tensor: Any, at: Location) -> None:
    is_traced = _C._len_torch_dispatch_stack() or _C._is_tracing() or _C._are_functorch_transforms_active()
    if type(tensor) is not torch.Tensor or is_traced or at.file.startswith(_NOT_THE_TESTS):
        return
    if torch.are_deterministic_algorithms_enabled() or is_capturing():  # torch has filled it; a graph would do so later
        return
    with unobserved(), suppress(RuntimeError):  # after a device fault, which is the test's to meet
        if tensor.layout != torch.strided or tensor.device.type not in ("cpu", "cuda"):
            return
        storage = tensor.untyped_storage()
        if not 0 < storage.nbytes() <= MOST_BYTES:
            return
        if tensor.dtype in _MARKS:
            whole = _C._VariableFunctions.empty(0, dtype=integer_like(tensor.dtype), device=tensor.device)
            whole.set_(storage).fill_(_MARKS[tensor.dtype])
            if tensor.is_cuda:  # the first write may come on another stream
                torch.cuda.current_stream(tensor.device).synchronize()
        storage.specrun_allocation = Allocation(tensor.dtype, at)  # type: ignore[attr-defined]


def allocation_of(tensor: torch.Tensor) -> Allocation | None:
    """None unless its memory came from `torch.empty` or the like."""
    return getattr(tensor.untyped_storage(), "specrun_allocation", None)


def is_followed(tensor: torch.Tensor) -> bool:
    """In a dtype of few bits, every value is a common one."""
    allocation = allocation_of(tensor)
    return allocation is not None and allocation.dtype == tensor.dtype and tensor.dtype in _MARKS


def marked(tensor: torch.Tensor) -> torch.Tensor | None:
    return bits_of(tensor) == _MARKS[tensor.dtype] if is_followed(tensor) else None


def unwritten(tensor: torch.Tensor) -> torch.Tensor | None:
    """The elements that still hold the mark, if there are any."""
    elements = marked(tensor)
    if elements is None or not (count := int(elements.count_nonzero())):
        return None
    if tensor.dtype not in _SMALLEST_NORMAL or count == tensor.numel():
        return elements
    # 16 bits have few subnormal values. Where results are that small, some meet the mark by chance.
    size = bits_of(tensor) & 0x7FFF
    others = int(((size > 0) & (size < _SMALLEST_NORMAL[tensor.dtype])).count_nonzero()) - count
    if not others and (count > 1 or tensor.numel() <= _FEW):
        return elements
    elements = _in_runs(elements)
    return elements if int(elements.count_nonzero()) > others // _CHANCE else None


def _in_runs(elements: torch.Tensor) -> torch.Tensor:
    """Those that lie in a row of `_RUN` or more."""
    flat = elements.flatten()
    kept, length = torch.zeros_like(flat), max(0, len(flat) - _RUN + 1)
    starts = functools.reduce(torch.logical_and, (flat[step : step + length] for step in range(_RUN)))
    for step in range(_RUN):
        kept[step : step + length] |= starts
    return kept.view(elements.shape)
