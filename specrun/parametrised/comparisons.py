"""Measures what a test compares, whichever helper it compares with.

Every way to compare two tensors puts them into one operation: `isclose` within `assert_close`, a subtraction in a
library's own helper, two calls of `item` in a row. So a function mode keeps the last few pairs that met after a launch,
and if an assertion then fails, they are measured. Most such pairs are no comparisons, but a reference's arithmetic.
Whoever reads the figures tells them apart: the two sides of a comparison agree when the test passes.
"""

import math
import sys
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from types import CodeType, FrameType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from specrun.model.location import Location
from specrun.parametrised.runs import TWO_READS, Compared, Meeting, Side
from specrun.subjects.launch import quiet
from specrun.util.tracebacks import is_plumbing

_OF_TWO = {"isclose", "allclose", "equal", "eq", "ne", "sub", "subtract", "mul", "dist", "mse_loss", "l1_loss"}
_OF_TWO |= {"cosine_similarity"}
_TO_PYTHON = {"item", "tolist", "numpy", "float", "int", "array", "bool"}
_WITHOUT_A_MODE = (
    (math, ("isclose",)),
    (np, ("allclose", "isclose", "array_equal")),
    (np.testing, ("assert_allclose", "assert_array_equal", "assert_array_almost_equal", "assert_almost_equal")),
)
_MOST_PAIRS, _MOST_WATCHED, _MOST_TENSORS = 12, 64, 64
_LOST_IN_FLOAT16 = 2.0**-20  # smaller values keep at most four bits


class _Pair(NamedTuple):
    meeting: Meeting
    turn: int
    left: Any
    right: Any
    options: dict[str, Any]


class Comparisons(TorchFunctionMode):
    """For one run of a test."""

    current: "Comparisons | None" = None

    def __init__(self, test: CodeType | None, watched: Collection[Meeting]) -> None:
        super().__init__()
        self._test, self._watched = test, watched
        self._is_listening = False
        self._launched: deque[torch.Tensor] = deque(maxlen=_MOST_TENSORS)
        self._pairs: dict[Meeting, _Pair] = {}
        self._turns: Counter[Meeting] = Counter()
        self._measured: list[Compared] = []
        self._reads: deque[tuple[_Pair, object]] = deque(maxlen=_MOST_PAIRS)  # tensors, each with its Python value
        self.last_read_at: tuple[Location, ...] = ()

    @contextmanager
    def listening(self) -> Iterator[None]:
        Comparisons.current = self
        try:
            with self:
                yield
        finally:
            Comparisons.current = None

    @contextmanager
    def during_launch(self, tensors: Iterable[torch.Tensor]) -> Iterator[None]:
        self._is_listening = False
        try:
            yield
        finally:
            self._launched.extend(tensors)
            self._is_listening = True

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if not torch.compiler.is_compiling() and self._is_listening and args:
            self._note(getattr(func, "__name__", ""), args, kwargs or {}, result)
        return result

    def _note(self, name: str, args: Any, options: dict[str, Any], result: object) -> None:
        operation = name[2:-2] if name.startswith("__") else name
        if operation in _OF_TWO and len(args) > 1 and all(isinstance(each, torch.Tensor) for each in args[:2]):
            self.meet(operation, args[0], args[1], options)
        if operation in _TO_PYTHON and not isinstance(result, torch.Tensor):
            meeting = self._here("read")
            self.last_read_at = meeting.lines
            if operation != "bool":
                self._note_read(meeting, args[0], result)

    def _note_read(self, meeting: Meeting, tensor: torch.Tensor, value: object) -> None:
        if self._reads and (last := self._reads[-1][0]).meeting.lines == meeting.lines and last.meeting != meeting:
            self.meet(TWO_READS, last.left, tensor, {})
        # A passing `==` shows no operands. But they are equal, so the tensor can stand for both.
        self._reads.append((pair := _Pair(meeting, self._turns[meeting], tensor, tensor, {}), value))
        self._turns[meeting] += 1
        if meeting in self._watched:
            self._keep(pair)

    def meet_as_values(self, left: object, right: object) -> None:
        """For `assert out.tolist() == ...`, with `pytest.approx` or without, and the like."""
        for pair, value in reversed(self._reads) if self._is_listening else ():
            if value is left or value is right:
                other = right if value is left else left
                self._keep(pair._replace(right=getattr(other, "expected", other)))
                return

    def meet(self, operation: str, left: Any, right: Any, options: dict[str, Any]) -> None:
        if self._is_listening and left is not right and getattr(left, "shape", 0) == getattr(right, "shape", 1):
            meeting = self._here(operation)
            self._turns[meeting] += 1
            self._keep(_Pair(meeting, self._turns[meeting] - 1, left, right, options))

    def _keep(self, pair: _Pair) -> None:
        if pair.meeting in self._watched and pair.turn < _MOST_WATCHED:
            self._measured += self._measure([pair])
        self._pairs.pop(pair.meeting, None)
        self._pairs[pair.meeting] = pair
        if len(self._pairs) > _MOST_PAIRS:
            del self._pairs[next(iter(self._pairs))]

    def _here(self, operation: str) -> Meeting:
        frames = frames_within(self._test)
        lines = tuple(Location(each.f_code.co_filename, each.f_lineno) for each in reversed(frames))
        return Meeting(operation, lines, frames[0].f_lasti if frames else 0)

    def results(self, has_failed: bool) -> tuple[Compared, ...]:
        self._is_listening = False
        return tuple(self._measure(self._pairs.values()) if has_failed else self._measured)

    def _measure(self, pairs: Iterable[_Pair]) -> list[Compared]:
        measured = []
        with quiet.unobserved():
            of_kernels, steps, is_beneath_float16 = set(), [0.0], False
            for tensor in self._launched:
                steps.append(_step(tensor))
                with suppress(RuntimeError, TypeError, IndexError):
                    of_kernels.add(repr(tuple(map(float, tensor.detach().aminmax()))))
                    is_beneath_float16 = is_beneath_float16 or _is_beneath_float16(tensor.detach())
            for pair in pairs:
                # What is no array of real numbers, is empty or does not fit in memory, is no evidence.
                with suppress(RuntimeError, TypeError, ValueError, IndexError):
                    measured.append(_compared(pair, of_kernels, max(steps), is_beneath_float16))
        return measured


def frames_within(test: CodeType | None) -> list[FrameType]:
    """The running frames of the user's code, from the innermost to that of the test function."""
    frames: list[FrameType] = []
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if frame.f_code is test:
            return [*frames, frame]
        if not is_plumbing(frame.f_code.co_filename):
            frames.append(frame)
        frame = frame.f_back
    return frames


def hear_other_libraries() -> None:
    """For good, and before the tests are imported."""

    def heard(compare: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(compare)
        def stand_in(*args: Any, **options: Any) -> Any:
            if Comparisons.current and len(args) > 1:
                Comparisons.current.meet_as_values(args[0], args[1])
                Comparisons.current.meet(compare.__name__, args[0], args[1], options)
            return compare(*args, **options)

        return stand_in

    for module, names in _WITHOUT_A_MODE:
        for name in names:
            setattr(module, name, heard(getattr(module, name)))


def _compared(pair: _Pair, of_kernels: Collection[str], step: float, is_beneath_float16: bool) -> Compared:
    given = [each if isinstance(each, torch.Tensor) else torch.tensor(np.array(each)) for each in pair[2:4]]
    shape = given[0].shape
    if shape != given[1].shape:
        raise ValueError("the shapes differ")
    left, right = (_widened(each).to(given[0].device) for each in given)
    are_same = (left == right) | (left.isnan() & right.isnan())
    sides = []
    for own, other in ((left, right), (right, left)):
        figures, is_alone = _figures(own), bool((~own.isfinite() & other.isfinite()).any())
        sides.append(Side(figures, repr(figures[:2]) in of_kernels, is_alone))
    are_finite = left.isfinite() & right.isfinite()
    left, right = left.where(are_finite, 0), right.where(are_finite, 0)
    norms = [float(each.norm()) for each in (left, right)]
    typical, errors = min(norms) / left.numel() ** 0.5, (left - right).abs()
    at = int((errors / (torch.maximum(left.abs(), right.abs()) + typical)).nan_to_num(0).argmax())
    worst = float(left[at]), float(right[at])
    return Compared(
        pair.meeting,
        pair.turn,
        (sides[0], sides[1]),
        worst,
        tuple(map(int, np.unravel_index(at, tuple(shape)))),
        typical,
        distance=float(errors.norm()) / (sum(norms) or 1),
        share=1 - int(are_same.sum()) / left.numel(),
        are_integers=not any(each.is_floating_point() for each in given),
        step=max(step, *map(_step, given)),
        allowed=float(pair.options.get("atol", 0)) + float(pair.options.get("rtol", 0)) * abs(worst[1]),
        is_beneath_float16=is_beneath_float16,
    )


def _is_beneath_float16(tensor: torch.Tensor) -> bool:
    """Ordinary random values come near zero too, but far fewer than one in a hundred."""
    if not tensor.is_floating_point():
        return False
    tiny = (tensor != 0) & (tensor.abs() < _LOST_IN_FLOAT16)
    return int(tiny.count_nonzero()) > int(tensor.count_nonzero()) / 100


def _widened(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_complex():
        raise TypeError("it is complex")
    return tensor.detach().flatten().to(torch.float32 if tensor.element_size() < 4 else torch.float64)


def _figures(values: torch.Tensor) -> tuple[float, float, float]:
    weights = torch.linspace(0.5, 1.5, len(values), device=values.device) if len(values) > 1 else 1
    return float(values.min()), float(values.max()), float((values * weights).mean())


def _step(tensor: torch.Tensor) -> float:
    if not tensor.is_floating_point():
        return 0.0
    return torch.finfo(tensor.dtype).eps if tensor.element_size() > 1 else 2.0**-3
