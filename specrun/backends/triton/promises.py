"""Holds an interpreted kernel to what it promises the compiler, which takes `tl.multiple_of` and the like on trust."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import numpy as np
import triton.language as tl
from triton.runtime.interpreter import TensorHandle

from specrun.backends.triton.bounds import kernel_frame
from specrun.backends.triton.state import first_meeting, state
from specrun.model.location import Location, place
from specrun.model.notes import Advice
from specrun.model.outcome import Finding, Kind
from specrun.model.signals import Caught

# No access is wider than 16 bytes, so what is promised of longer groups, or of a pointer's alignment, has no effect.
WIDEST = 16


def _promise(check: Callable[..., Any], original: Callable[..., Any], input: Any, values: Any) -> Any:
    block = original(input, values)  # which refuses values that do not suit its rank
    if not isinstance(block, tl.tensor) or block.dtype.is_floating():
        return block
    sizes = [max(1, int(each)) for each in (values if isinstance(values, list | tuple | tl.tuple) else [values])]
    return check(block, np.atleast_1d(block.handle.data).astype(np.int64), sizes)


def _multiple_of(block: Any, numbers: Any, divisors: list[int]) -> Any:
    """It speaks only of the first element of each contiguous run."""
    divisor = min(max(divisors), WIDEST) if block.dtype.is_ptr() else max(divisors)
    wrong = numbers % divisor != 0
    if wrong.any():
        for axis in range(numbers.ndim):
            steps = np.diff(numbers, axis=axis, prepend=numbers.take([0], axis) + 1)
            wrong &= (steps != 0) & (steps != _step(block))
    if wrong.any():
        number = numbers[wrong][0]
        what = f"the address {number:#x}" if block.dtype.is_ptr() else number
        _fail(f"tl.multiple_of is false: {what} is no multiple of {divisor}")
    return block


def _max_contiguous(block: Any, numbers: Any, lengths: list[int]) -> Any:
    step, broken = _step(block), np.zeros(numbers.shape, bool)
    for axis, length in enumerate(lengths):
        lanes, firsts = _groups(numbers, axis, length)
        jumps = (lanes > 0) & (numbers - np.roll(numbers, 1, axis) > step)
        if jumps.any():
            pair = f"{np.roll(numbers, 1, axis)[jumps][0]} is followed by {numbers[jumps][0]}"
            _fail(f"tl.max_contiguous is false: within a group of {length}, {pair}")
        broken |= numbers != firsts + lanes * step
    if not broken.any():
        return block
    # Right kernels fold the lanes past the end back into range, as in `offsets % M`, and drop them later. A GPU
    # may access other elements for those lanes. So give them other indices, and the results show whether it matters.
    if first_meeting(state.met_in_run, _max_contiguous):
        said = "tl.max_contiguous is false where the index falls back; as on a GPU, those lanes get other elements"
        print(f"{place(_promised_at())}: {said}", file=sys.stderr)
    others = np.where(numbers == numbers.max(), numbers.min(), numbers.max())
    data = np.where(broken, others, numbers).astype(block.handle.data.dtype)
    return tl.tensor(TensorHandle(data, block.handle.dtype), block.type)


def _max_constancy(block: Any, numbers: Any, lengths: list[int]) -> Any:
    for axis, length in enumerate(lengths):
        firsts = _groups(numbers, axis, length)[1]
        if (wrong := numbers != firsts).any():
            _fail(f"tl.max_constancy is false: a group of {length} holds {firsts[wrong][0]} and {numbers[wrong][0]}")
    return block


multiple_of, max_contiguous, max_constancy = (
    partial(_promise, each) for each in (_multiple_of, _max_contiguous, _max_constancy)
)


def assume(cond: Any) -> None:
    if not (cond.handle.data.all() if isinstance(cond, tl.tensor) else cond):
        _fail("tl.assume is false")


def _groups(numbers: Any, axis: int, length: int) -> tuple[Any, Any]:
    """Each element's position in its group, and that group's first element."""
    index = np.arange(numbers.shape[axis])
    lanes = index % min(length, WIDEST)
    return lanes.reshape(-1, *[1] * (numbers.ndim - axis - 1)), numbers.take(index - lanes, axis)


def _step(block: Any) -> int:
    return max(1, int(block.dtype.element_ty.primitive_bitwidth) // 8) if block.dtype.is_ptr() else 1


def _fail(message: str) -> NoReturn:
    hint = "the compiler relies on it unchecked: on a GPU the kernel may fault or compute with the wrong elements"
    raise Caught(
        Finding(Kind.FAULT, message, at=_promised_at(), hints=(Advice("keep-promise", hint),), code="false-promise")
    )


def _promised_at() -> Location:
    frame = kernel_frame()
    return (state.launches.locate if state.launches else Location)(frame.f_code.co_filename, frame.f_lineno)
