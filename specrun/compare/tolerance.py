"""How far a float may lie from its reference. docs/tolerance.md gives the reasons for the default."""

import math
from dataclasses import dataclass, fields

import torch

from specrun.tensors.values import smallest_subnormal

# The default bound's relative size. For 16 bits a few roundings; for 32 and 64, room for long sums and fast math.
RELATIVE = {
    torch.float16: 6 * 2.0**-10,
    torch.bfloat16: 3 * 2.0**-7,
    torch.float32: 2.0**-16,
    torch.float64: 2.0**-42,
}
FEW_ELEMENTS = 8  # too few for their RMS to say anything of the scale
# In 16 bits the bound is wide, for the worst of many roundings. An error that takes much of it everywhere is no
# rounding: random errors whose largest stays within the bound have an RMS below this share of it.
THROUGHOUT_SHARE, THROUGHOUT_ELEMENTS = 0.4, 64


@dataclass(frozen=True)
class Tolerance:
    rtol: float | None = None
    atol: float | None = None
    ulp: float | None = None
    rms: float | None = None
    exact: bool = False
    max_mismatched_ratio: float = 0.0
    max_mismatched_error: float | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if value is not None and not 0 <= value < math.inf:
                raise ValueError(f"{field.name} must be a finite number, 0 or more; got {value}")
        if self.max_mismatched_ratio > 1:
            raise ValueError(f"max_mismatched_ratio must lie between 0 and 1; got {self.max_mismatched_ratio}")
        if self.exact and (self.rtol or self.atol or self.ulp or self.rms):
            raise ValueError("exact leaves no room for rtol, atol, ulp or rms; give one or the other")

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


def bound(tolerance: Tolerance, size: torch.Tensor, scale: Scale, sensitivity: torch.Tensor | None) -> torch.Tensor:
    """The largest error allowed for each element, whose reference has the magnitude `size`."""
    if tolerance.is_default:
        return _default_bound(size, scale, sensitivity)
    if tolerance.bounds_no_element and not tolerance.exact:
        return torch.full_like(size, math.inf)
    allowed = size * (tolerance.rtol or 0.0) + (tolerance.atol or 0.0)
    return allowed + tolerance.ulp * spacing(size, scale.dtype) if tolerance.ulp else allowed


def spacing(size: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """One unit in the last place, for float64 magnitudes."""
    info = torch.finfo(dtype)
    power_of_two = (size.clamp_min(info.smallest_normal).view(torch.int64) & 0x7FF0_0000_0000_0000).view(torch.float64)
    return power_of_two * (smallest_subnormal(dtype) / info.smallest_normal)


def accumulated(sensitivity: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """The error that rounding in the accumulator explains. Sums are kept in at least 32 bits."""
    return RELATIVE[torch.float64 if dtype == torch.float64 else torch.float32] * sensitivity


def _default_bound(size: torch.Tensor, scale: Scale, sensitivity: torch.Tensor | None) -> torch.Tensor:
    is_float8 = scale.dtype not in RELATIVE
    magnitude = size.clamp_min(min(scale.rms, 1.0))
    if sensitivity is not None:
        capped = sensitivity if scale.count < FEW_ELEMENTS else sensitivity.clamp_max(2 * scale.rms)
        magnitude = torch.maximum(magnitude, capped)
    allowed = RELATIVE[torch.float16 if is_float8 else scale.dtype] * magnitude
    if sensitivity is not None:
        allowed = torch.maximum(allowed, accumulated(sensitivity, scale.dtype))
    if is_float8:  # nothing computes in float8: the value may only have been rounded to the other neighbour
        return torch.maximum(allowed, spacing(size, scale.dtype))
    # Wider kinds may flush subnormals to zero; float16 keeps them.
    return allowed + (2.0**-24 if scale.dtype == torch.float16 else torch.finfo(scale.dtype).smallest_normal)
