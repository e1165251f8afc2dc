"""Tells which elements of a `torch.empty` tensor nothing has written yet.

Such a tensor starts with a mark in each element. Whoever writes it, torch, a kernel or an extension, wipes that out.
A float's mark is next to zero, as fresh memory is: NaN would change the result of a test that is lucky.

This module is loaded with torch, so it must not import Triton: the program may yet set TRITON_INTERPRET.
"""

import functools
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

import torch

import specrun
from specrun.backends.wrapping import hidden_from_dynamo
from specrun.model.location import Location
from specrun.subjects.launch.quiet import is_capturing, unobserved
from specrun.tensors.convert import bits_of, count_of, integer_like
from specrun.tensors.living import has_plain_memory
from specrun.tensors.operators import watch_registrations
from specrun.util import builtin_calls
from specrun.util.tracebacks import caller_outside

MOST_BYTES = 2**30  # of the tensors that one launch reaches, if they are to be copied on the host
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
_IN_BETWEEN = (__file__, builtin_calls.__file__)
_thread = threading.local()
_NOT_THE_PROGRAMS = tuple(os.path.dirname(str(package.__file__)) + os.sep for package in (torch, specrun))
_C: Any = torch._C


class Allocation(NamedTuple):
    dtype: torch.dtype
    at: Location


@contextmanager
def marking() -> Iterator[None]:
    """Also lets the audit's own work get past the operators that a library replaces from now on."""
    watch_registrations()
    functions = [getattr(_C._VariableFunctions, f"empty{end}") for end in ("", "_like", "_strided", "_permuted")]
    functions += [_C.TensorBase.new_empty, _C.TensorBase.new_empty_strided]
    with ExitStack() as undo:
        for function in functions:
            undo.enter_context(builtin_calls.calls_through(_allocate, function))
        undo.enter_context(builtin_calls.calls_through(_new, _C.TensorBase.new))
        hidden_from_dynamo(type(functions[0]).__call__)  # whose code they all share
        yield


def _new(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """`x.new` takes sizes, or else values."""
    __tracebackhide__ = True
    has_sizes = "size" in kwargs or (args[1:] and all(isinstance(each, int | torch.Size) for each in args[1:]))
    return _allocate(original, *args, **kwargs) if has_sizes else original(*args, **kwargs)


def _allocate(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A subclass or a function mode may give what it likes. If it passes the call on, that comes here again."""
    __tracebackhide__ = True
    outer = getattr(_thread, "caller", None)
    caller = _thread.caller = outer or caller_outside(_IN_BETWEEN)
    try:
        tensor = original(*args, **kwargs)
    finally:
        _thread.caller = outer
    is_overridden = torch.overrides.has_torch_function((None, *args, *kwargs.values()))
    if not is_overridden and kwargs.get("out") is None and not caller.file.startswith(_NOT_THE_PROGRAMS):
        _mark(tensor, caller)
    return tensor


def _mark(tensor: torch.Tensor, at: Location) -> None:
    is_traced = _C._len_torch_dispatch_stack() or _C._is_tracing() or _C._are_functorch_transforms_active()
    if is_traced or torch.compiler.is_compiling():
        return
    if torch.are_deterministic_algorithms_enabled() or is_capturing():  # torch has filled it; a graph would do so later
        return
    with unobserved(), suppress(RuntimeError):  # after a device fault, which is the program's to meet
        if not has_plain_memory(tensor) or tensor.device.type not in ("cpu", "cuda"):
            return
        storage = tensor.untyped_storage()
        if not storage.nbytes() or (storage.nbytes() > MOST_BYTES and not tensor.is_cuda):
            return
        if tensor.dtype in _MARKS:
            whole = torch.empty(0, dtype=integer_like(tensor.dtype), device=tensor.device)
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
    if elements is None or not (count := int(count_of(elements))):
        return None
    if tensor.dtype not in _SMALLEST_NORMAL or count == tensor.numel():
        return elements
    # 16 bits have few subnormal values. Where results are that small, some meet the mark by chance.
    size = bits_of(tensor) & 0x7FFF
    others = int(count_of((size > 0) & (size < _SMALLEST_NORMAL[tensor.dtype]))) - count
    if not others and (count > 1 or tensor.numel() <= _FEW):
        return elements
    elements = _in_runs(elements)
    return elements if int(count_of(elements)) > others // _CHANCE else None


def _in_runs(elements: torch.Tensor) -> torch.Tensor:
    """Those that lie in a row of `_RUN` or more."""
    flat = elements.flatten()
    kept, length = torch.zeros_like(flat), max(0, len(flat) - _RUN + 1)
    starts = functools.reduce(torch.logical_and, (flat[step : step + length] for step in range(_RUN)))
    for step in range(_RUN):
        kept[step : step + length] |= starts
    return kept.view(elements.shape)
