"""Compares whatever a hand-written test gives to `assert_close`."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch

from specrun.compare.mismatch import Comparison
from specrun.compare.tolerance import Tolerance
from specrun.compare.values import compare
from specrun.model.notes import Weak
from specrun.model.outcome import Finding, Kind
from specrun.tensors.convert import as_tensor

_IDLE = ("both-none", "same-memory")


def compare_parts(name: str, actual: Any, expected: Any, tolerance: Tolerance) -> list[Comparison]:
    """A part that is None on both sides, or is its own reference, is ordinary only beside one that is compared."""
    comparisons = list(_compare_parts(name, actual, expected, tolerance))
    idle = [each.weakness for each in comparisons if each.weakness and each.weakness.code in _IDLE]
    if len(idle) < len(comparisons):
        return [each for each in comparisons if not each.weakness or each.weakness.code != "both-none"]
    why = idle[0] if idle else Weak("no-parts", f"{name} has no parts, so no value was compared")
    return [Comparison(Finding(Kind.SPEC, why.text, name, code=why.code))]


def _compare_parts(name: str, actual: Any, expected: Any, tolerance: Tolerance) -> Iterator[Comparison]:
    """Each tensor of a tuple or a mapping keeps its own dtype, and so its own bound."""
    if isinstance(actual, Mapping):
        if not isinstance(expected, Mapping) or actual.keys() != expected.keys():
            yield _built_otherwise(f"{name}: has the keys {list(actual)}, and its reference does not", name)
            return
        for key, part in actual.items():
            yield from _compare_parts(f"{name}[{key!r}]", part, expected[key], tolerance)
    elif isinstance(actual, tuple | list) and _holds_tensors(actual):
        if not isinstance(expected, tuple | list):
            whole = as_tensor(expected)
            expected = list(whole) if whole.ndim else [whole] * len(actual)
        if len(expected) != len(actual):
            yield _built_otherwise(f"{name}: has {len(actual)} parts, but its reference has {len(expected)}", name)
            return
        for index, (part, right) in enumerate(zip(actual, expected, strict=True)):
            yield from _compare_parts(f"{name}[{index}]", part, right, tolerance)
    elif actual is not None or expected is not None:
        yield _compare_tensors(name, as_tensor(actual), as_tensor(expected), tolerance)
    else:
        yield Comparison(
            weakness=Weak("both-none", f"{name} and its reference are both None, so no value was compared")
        )


def _holds_tensors(value: Any) -> bool:
    return (
        any(map(_holds_tensors, value)) if isinstance(value, tuple | list) else value is None or hasattr(value, "dtype")
    )


def _built_otherwise(message: str, name: str) -> Comparison:
    return Comparison(Finding(Kind.MISSING, message, name))


def _compare_tensors(name: str, got: torch.Tensor, want: torch.Tensor, tolerance: Tolerance) -> Comparison:
    if not got.numel() and not want.ndim:
        message = f"{name}: is empty, but its reference is a scalar"
        return Comparison(Finding(Kind.SHAPE, message, name, code="empty-result"))
    if got.numel() and got.device == want.device and got.dtype == want.dtype and got.is_set_to(want):
        return Comparison(
            weakness=Weak("same-memory", f"{name} and its reference are the same memory, so it is compared with itself")
        )
    return compare(name, got, want, tolerance)
