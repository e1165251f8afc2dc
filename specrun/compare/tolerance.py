"""The tolerance that an author states. Where none is stated, `default.py` has the rule."""

import math
from dataclasses import dataclass, fields

import torch

from specrun.model.dtypes import PRECISIONS
from specrun.tensors.values import smallest_subnormal

# What a right kernel may lose. For 16 bits a few roundings; for 32 and 64, room for long sums and fast math.
RELATIVE = {
    torch.float16: 6 * 2.0**-10,
    torch.bfloat16: 3 * 2.0**-7,
    torch.float32: 2.0**-16,
    torch.float64: 2.0**-42,
}


@dataclass(frozen=True)
class Tolerance:
    rtol: float | None = None
    atol: float | None = None
    ulp: float | None = None
    rms: float | None = None
    exact: bool = False
    max_mismatched_ratio: float = 0.0
    max_mismatched_error: float | None = None
    precision: str | None = None  # the default rule then grants no coarser rounding, whatever the kernel asks for

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name != "precision" and value is not None and not 0 <= value < math.inf:
                raise ValueError(f"{field.name} must be a finite number, 0 or more; got {value}")
        if self.max_mismatched_ratio > 1:
            raise ValueError(f"max_mismatched_ratio must lie between 0 and 1; got {self.max_mismatched_ratio}")
        if self.exact and (self.rtol or self.atol or self.ulp or self.rms):
            raise ValueError("exact leaves no room for rtol, atol, ulp or rms; give one or the other")
        if self.precision is not None and self.precision not in PRECISIONS:
            raise ValueError(f"precision must be one of {', '.join(PRECISIONS)}; got {self.precision!r}")
        if self.precision and not self.is_default:
            raise ValueError("precision narrows the default rule, which rtol, atol, ulp, rms and exact replace")

    @property
    def is_default(self) -> bool:
        return not self.exact and all(value is None for value in (self.rtol, self.atol, self.ulp, self.rms))

    @property
    def bounds_no_element(self) -> bool:
        """`rms` alone judges the whole."""
        return self.rms is not None and all(value is None for value in (self.rtol, self.atol, self.ulp))

    def allowed_mismatches(self, count: int) -> int:
        # 0.29 * 100 is 28.999… in floats, and means 29.
        return math.floor(round(self.max_mismatched_ratio * count, 9))

    def __str__(self) -> str:
        numbers = [(name, getattr(self, name)) for name in ("rtol", "atol", "ulp", "rms")]
        parts = [f"{name}={value:g}" for name, value in numbers if value is not None]
        parts = parts or ["exact" if self.exact else "the default"]
        if self.precision:
            parts.append(f"with precision={self.precision}")
        if self.max_mismatched_ratio:
            parts.append(f"max_mismatched_ratio={self.max_mismatched_ratio:g}")
        if self.max_mismatched_error is not None:
            parts.append(f"max_mismatched_error={self.max_mismatched_error:g}")
        return " ".join(parts)


@dataclass(frozen=True)
class Scale:
    """What the bound knows of the whole output."""

    dtype: torch.dtype
    count: int
    rms: float  # of the finite reference


def stated_bound(tolerance: Tolerance, size: torch.Tensor, scale: Scale) -> torch.Tensor:
    """The largest error allowed for each element, whose reference has the magnitude `size`."""
    if tolerance.bounds_no_element and not tolerance.exact:
        return torch.full_like(size, math.inf)
    allowed = size * (tolerance.rtol or 0.0) + (tolerance.atol or 0.0)
    return allowed + tolerance.ulp * spacing(size, scale.dtype) if tolerance.ulp else allowed


def spacing(size: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """One unit in the last place, for float64 magnitudes."""
    info = torch.finfo(dtype)
    power_of_two = (size.clamp_min(info.smallest_normal).view(torch.int64) & 0x7FF0_0000_0000_0000).view(torch.float64)
    return power_of_two * (smallest_subnormal(dtype) / info.smallest_normal)
