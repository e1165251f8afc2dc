"""Compares whatever a hand-written test gives to `assert_close`."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch

from specrun.compare.mismatch import Comparison
from specrun.compare.tolerance import Tolerance
from specrun.compare.values import compare
from specrun.model.outcome import Finding, Kind
from specrun.tensors.convert import as_tensor


def compare_parts(name: str, actual: Any, expected: Any, tolerance: Tolerance) -> Iterator[Comparison]:
    """Each tensor of a tuple or a mapping keeps its own dtype, and so its own bound."""
    if isinstance(actual, Mapping):
        if not isinstance(expected, Mapping) or actual.keys() != expected.keys():
            yield _built_otherwise(f"{name}: has the keys {list(actual)}, and its reference does not", name)
            return
        for key, part in actual.items():
            yield from compare_parts(f"{name}[{key!r}]", part, expected[key], tolerance)
    elif isinstance(actual, tuple | list) and _holds_tensors(actual):
        if not isinstance(expected, tuple | list):
            whole = as_tensor(expected)
            expected = list(whole) if whole.ndim else [whole] * len(actual)
        if len(expected) != len(actual):
            yield _built_otherwise(f"{name}: has {len(actual)} parts, but its reference has {len(expected)}", name)
            return
        for index, (part, right) in enumerate(zip(actual, expected, strict=True)):
            yield from compare_parts(f"{name}[{index}]", part, right, tolerance)
    elif actual is not None or expected is not None:
        yield _compare_tensors(name, as_tensor(actual), as_tensor(expected), tolerance)
    elif "[" not in name:  # one None among several results is an ordinary thing
        yield Comparison(weakness=f"{name} and its reference are both None, so no value was compared")


def _holds_tensors(value: Any) -> bool:
    return any(map(_holds_tensors, value)) if isinstance(value, tuple | list) else hasattr(value, "dtype")


def _built_otherwise(message: str, name: str) -> Comparison:
    return Comparison(Finding(Kind.MISSING, message, name))


def _compare_tensors(name: str, got: torch.Tensor, want: torch.Tensor, tolerance: Tolerance) -> Comparison:
    if not got.numel() and not want.ndim:
        return Comparison(weakness=f"{name} is empty, so nothing was compared with its scalar reference")
    if got.numel() and got.device == want.device and got.dtype == want.dtype and got.is_set_to(want):
        return Comparison(weakness=f"{name} and its reference are the same memory, so it is compared with itself")
    return compare(name, got, want, tolerance)
