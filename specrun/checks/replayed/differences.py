"""How far two right runs of one launch may differ."""

import math
import re
from typing import Any

import torch

from specrun.backends.kernel_code import flow_of, text_with_helpers
from specrun.compare.tolerance import RELATIVE
from specrun.engine.subject import Replayed
from specrun.tensors.convert import bits_of

_FLOAT8 = 0.25  # two steps of the coarser kind
_TEXT_FOR = {torch.bfloat16: re.compile(r"bfloat16|float8"), torch.float16: re.compile(r"float16|\bdot\(")}  # TF32


def draws_tickets(subject: Replayed) -> bool:
    """Whether programs use what a counter gives them, so that where a result goes may depend on their order."""
    return any(load.operation == "atomic_add" for load in flow_of(subject.function).used_loads)


def precision_of(subject: Replayed) -> float:
    """The relative error of the coarsest float that the kernel may compute in."""
    dtypes = set(subject.dtypes)
    dtypes |= {dtype for dtype, text in _TEXT_FOR.items() if text.search(text_with_helpers(subject.function))}
    floats = [RELATIVE.get(dtype, RELATIVE[torch.bfloat16]) for dtype in dtypes if dtype.is_floating_point]
    return max([*floats, RELATIVE[torch.float32]])  # which is what Triton makes of a float argument


def widened(values: torch.Tensor) -> torch.Tensor:
    return values if values.dtype == torch.float64 else values.float()


def distance(one: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    """Zero where either is not finite."""
    return (widened(one) - widened(other)).abs().nan_to_num(0.0, 0.0, 0.0)


def rms(values: torch.Tensor) -> float:
    """Of a tensor whose zeros may be padding, and whose huge values may stand for infinity."""
    sizes = widened(values).abs().nan_to_num(0.0, 0.0, 0.0)
    sizes = sizes.masked_fill(sizes > 1e18, 0.0)
    return float(torch.linalg.vector_norm(sizes, dtype=torch.float64)) / math.sqrt(int(sizes.count_nonzero()) or 1)


def apart(got: torch.Tensor, want: torch.Tensor, precision: float, noise: Any = 0.0) -> torch.Tensor:
    """The elements that differ by more than rounding and `noise`."""
    if not got.is_floating_point():
        return bits_of(got) != bits_of(want)
    info, share = torch.finfo(got.dtype), _FLOAT8 if got.dtype.itemsize == 1 else precision
    got, want = widened(got), widened(want)
    allowed = share * want.abs().clamp_min(max(rms(want), info.smallest_normal)) + noise
    is_special = ~(got.isfinite() & want.isfinite())
    return torch.where(is_special, (got != want) & ~(got.isnan() & want.isnan()), (got - want).abs() > allowed)
