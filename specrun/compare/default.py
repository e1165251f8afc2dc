"""The default rule for floats: how an error is judged when the author states no bound.

One bound cannot tell a bug from rounding. A bfloat16 layer norm that counts its padding errs no more than right atomics
in bfloat16 do, and an optimiser's whole step may be smaller than one rounding of the weight. So two questions are asked
apart, each with an `Allowance` of its own.

**Is the logic right?** The code runs again on the same values with its rounding taken out: wider tensors, casts that
do not narrow, dots at full precision (`checks/logic.py`). What error is left is the algorithm's. `for_logic` admits
a constant given to a few digits, and an approximation that is well within the output's precision.

**Is the rounding what the kernel asked for?** The real run may lose what a few roundings to its *format* lose: that of
the output, of the case's 16-bit tensors, or of a dot's operands (`engine/granted.py`). `for_rounding` is that bound.
It follows the size of the result and its sensitivity to the inputs, never the size of the kernel's own intermediates,
so cancellation and an accumulator that is too narrow for its length exceed it.

Every allowance has one form. An element's error may be at most

    max(worst * max(|want|, min(rms, 1), min(S, reach * rms)), summed * S) + tiny

and the RMS of error / bound at most `typical`, since rounding errors are random and few come near their bound. `S` is
the element's sensitivity: inputs that move at random by a share e move it by about e * S.

The invariants:

- What was not shown is not granted. A format that is coarser than the output's counts only if the run without rounding
  was right, or the backend saw the kernel round to it.
- No verdict blames the logic unless the error stayed in a run from which all rounding was really gone.
- `S` only loosens a bound, so it is computed only after a mismatch without it.
- The run without rounding costs a compile, so it is left out where the first run `settles` the question.
"""

import math
from dataclasses import dataclass, replace

import torch

from specrun.compare.tolerance import RELATIVE, Scale, spacing
from specrun.tensors.convert import PIECE, name_of

# By format, the largest relative error of one rounding. TF32 has 11 bits, but cuts both operands of a product off.
UNIT = {"float64": 2.0**-53, "float32": 2.0**-24, "float16": 2.0**-11, "tf32": 2.0**-10, "bfloat16": 2.0**-8}
UNIT["float8"] = 2.0**-4
_WORST = {name_of(dtype): share for dtype, share in RELATIVE.items()} | {"tf32": 12 * 2.0**-10, "float8": 6 * 2.0**-4}
_FLOAT32 = RELATIVE[torch.float32]

FEW_ELEMENTS = 8  # too few for their RMS to say anything of the scale
TYPICAL = 0.38  # random errors whose largest stays within the bound have an RMS below this share of it
RUNNING_TOTAL = 1.1  # units of RMS error: a total that is rounded about a dozen times
ATOMICS = 3  # times the bound: some hundred additions in 16 bits
ONE_SIDED, ONE_SIDED_IF_SUSPECTED = 0.99, 0.8  # shares of the errors; the second where the kernel can truncate
CONSTANTS = 2.0**-14  # the error of a constant such as 0.7071, which is good enough for 16 bits
DIGITS_OF_FLOAT32 = 2.0**-22  # no wider run gives back what a constant or a table has lost in float32
SETTLING_ELEMENTS, SETTLING_UPDATES = 2**11, 2**16


@dataclass(frozen=True)
class Allowance:
    worst: float
    typical: float = math.inf
    summed: float = _FLOAT32  # sums are kept in at least 32 bits, so a large S excuses only an error of that precision
    reach: float = 2.0
    neighbour: bool = False  # the next value of the dtype is right too
    last_rounding: bool = False  # the rounding to the output's dtype comes on top
    one_sided: float = math.inf  # the share of the errors that may lean one way, as those of a truncation do
    common_factor: float = math.inf  # how far a row may be off by one factor or offset

    def times(self, factor: float) -> "Allowance":
        return replace(self, worst=self.worst * factor)

    def beside_a_loss(self, factor: float) -> "Allowance":
        """Where sums have no more bits than the rest, what is lost may as well have been lost in a sum."""
        summed = self.summed * factor if self.summed >= self.worst else self.summed
        return replace(self.times(factor), summed=summed)

    def typical_of(self, count: int) -> float:
        """The RMS of a few errors is itself a matter of chance."""
        return self.typical * (1 + 2 / math.sqrt(max(count, 1)))


def format_of(dtype: torch.dtype) -> str:
    return "float8" if dtype.itemsize == 1 else name_of(dtype)


def for_rounding(
    dtype: torch.dtype, granted: str | None = None, *, at_most: str | None = None, logic_is_right: bool = False
) -> Allowance:
    """For an output of `dtype`, whose kernel may round to the format `granted`; by default, to that of the output.

    `at_most` is the author's limit on that format.
    """
    own = format_of(dtype)
    granted = granted or ("float16" if own == "float8" else own)  # nothing computes in float8
    if at_most and UNIT[at_most] < UNIT[granted]:
        granted = at_most
    is_narrow = UNIT[granted] > UNIT["float32"]
    allowance = Allowance(
        _WORST[granted],
        TYPICAL if is_narrow and own != "float8" else math.inf,
        _WORST["float64" if granted == "float64" else "float32"],
        neighbour=own == "float8" and not at_most,
        last_rounding=bool(at_most) and UNIT[granted] < UNIT[own],
        one_sided=ONE_SIDED if dtype.itemsize <= 2 and not logic_is_right else math.inf,
    )
    if (
        logic_is_right and is_narrow and not at_most
    ):  # then a few elements that are further off are known to be bad luck
        return replace(allowance.times(2), typical=allowance.typical / 2)
    return allowance


def for_a_running_total(allowance: Allowance, granted: str) -> Allowance:
    """A total loses more with each step, and it is not the inputs that are rounded, so `S` excuses less."""
    return replace(allowance, typical=RUNNING_TOTAL * UNIT[granted] / allowance.worst, reach=1.0)


def for_logic(precision: str, *, has_functions: bool, works_on_bits: bool) -> Allowance:
    """For what is left without rounding, in an output that is kept in the format `precision`.

    Only a transcendental function has a cheaper approximation, unless the kernel takes floats apart. The error of an
    approximation swings about zero, while that of a wrong count or a wrong eps is a common factor.
    """
    if UNIT[precision] <= UNIT["float32"]:
        return Allowance(_FLOAT32, 1 / 8, DIGITS_OF_FLOAT32, common_factor=math.inf if works_on_bits else _FLOAT32 / 8)
    if not (has_functions or works_on_bits):
        return Allowance(CONSTANTS, summed=DIGITS_OF_FLOAT32)
    worst = min(UNIT[precision], UNIT["bfloat16"]) / 2
    return Allowance(worst, summed=DIGITS_OF_FLOAT32, common_factor=math.inf if works_on_bits else CONSTANTS)


def against_zeros(usual: Allowance) -> Allowance:
    """In place of a stated tolerance that would accept zeros. It admits whatever bears a likeness to the reference."""
    return Allowance(1 / 3, summed=usual.worst, neighbour=usual.neighbour)


def bound(
    allowance: Allowance,
    size: torch.Tensor,
    scale: Scale,
    sensitivity: torch.Tensor | None,
    rms: torch.Tensor | None = None,
) -> torch.Tensor:
    """The largest error of each element whose reference has this size. `rms` is that of each one's row, if larger."""
    magnitude = size.clamp_min(min(scale.rms, 1.0))
    if sensitivity is not None and scale.count < FEW_ELEMENTS:
        magnitude = torch.maximum(magnitude, sensitivity)
    elif sensitivity is not None:
        magnitude = torch.maximum(
            magnitude, sensitivity.clamp_max(allowance.reach * (scale.rms if rms is None else rms))
        )
    allowed = allowance.worst * magnitude
    if sensitivity is not None:
        allowed = torch.maximum(allowed, allowance.summed * sensitivity)
    if allowance.neighbour:
        return torch.maximum(allowed, spacing(size, scale.dtype))
    # Wider kinds may flush subnormals to zero; float16 keeps them.
    return allowed + (2.0**-24 if scale.dtype == torch.float16 else torch.finfo(scale.dtype).smallest_normal)


def settles(got: torch.Tensor, exact: torch.Tensor, origin: torch.Tensor | None) -> bool:
    """Whether the real output leaves no room for wrong logic. All is flat; `origin` is where an update began.

    A narrow output does if it is the float32 result rounded once. An error far below one step would still have pushed
    some of many elements over to the wrong neighbour.
    """
    is_narrow = got.dtype.itemsize <= 2
    has_enough = not is_narrow or len(got) >= (SETTLING_ELEMENTS if origin is None else SETTLING_UPDATES)
    for start in range(0, len(got), PIECE):
        piece = slice(start, start + PIECE)
        want = exact[piece].double()
        error = (got[piece].double() - want).nan_to_num_(0.0, 0.0, 0.0).abs_()
        if not error.any():
            continue
        if not has_enough:
            return False
        size = want.nan_to_num(0.0, 0.0, 0.0).abs_()
        change = size if origin is None else (want - origin[piece].double()).nan_to_num_(0.0, 0.0, 0.0).abs_()
        if is_narrow:
            error = (error - spacing(size, got.dtype) / 2).clamp_min_(0)
        allowed = _FLOAT32 * change.clamp_min(float(change.square().mean().sqrt())) + DIGITS_OF_FLOAT32 * size
        shares = (error / allowed).nan_to_num_(0.0)
        if shares.max() > 1 or shares.square().mean().sqrt() > 1 / 8:
            return False
    return True
