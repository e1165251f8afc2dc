"""Makes a reference round its ties the other way. A kernel that multiplies by a reciprocal may well do the same."""

import math
from enum import Enum, auto
from typing import Any

import torch

from specrun.tensors.modes import ReferenceMode

_STEPS = ("floor", "ceil", "trunc")
_INEXACT = ("div", "reciprocal", "sqrt", "rsqrt", "log", "log2", "exp", "exp2", "pow", "mean", "sigmoid", "_softmax")
FINE = 2.0**-16  # a smaller share stands for the rounding of float32
LARGEST_OFFSET = 256  # a zero point may have been added, and have left a small value with the error of a large one


class Way(Enum):
    """In which values are moved. A negative share moves them the opposite way."""

    UP = auto()
    OUTWARD = auto()
    BY_TURNS = auto()  # up and down, for a result that packs two neighbours


class Ties(ReferenceMode):
    """Moves each value by `share` of its size just before it is rounded to a whole number or to a narrow float.

    A value that lies exactly on a step, such as 3.0 for `floor`, stays unless a kernel could have missed it: that takes
    an earlier operation whose result depends on how it is computed. With `halves`, `round` is moved in any case.
    """

    def __init__(self, share: float, *, halves: bool, way: Way) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._share, self._halves, self._way = share, halves, way
        self._is_inexact = self.met_a_rounding = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, func.overloadpacket.__name__
        values = args[0] if args else None
        if not isinstance(values, torch.Tensor) or not values.is_floating_point() or values.itemsize < 4:
            return func(*args, **kwargs)
        plain, dtype = name.removesuffix("_"), kwargs.get("dtype") if name == "_to_copy" else None
        to_integer = dtype is not None and not dtype.is_floating_point and dtype != torch.bool
        if (
            plain == "round"
            or plain in _STEPS
            or to_integer
            or (dtype and dtype.is_floating_point and dtype.itemsize < 4)
        ):
            moved = self._moved(values, is_a_step=plain in _STEPS or to_integer, is_round=plain == "round")
            result = func(values.copy_(moved) if name != plain else moved, *args[1:], **kwargs)
            self._is_inexact = False  # whole numbers are exact, and a cast of them must not move them
            return result
        self._is_inexact |= _is_inexact(plain, args)
        return func(*args, **kwargs)

    def _moved(self, values: torch.Tensor, *, is_a_step: bool, is_round: bool) -> torch.Tensor:
        self.met_a_rounding = True
        size, is_fine = values.abs().nan_to_num(0.0, 0.0, 0.0), abs(self._share) < FINE
        if not size.numel() or (is_a_step and torch.equal(size, size.round())):  # they have been rounded before
            return values
        largest = size.max()
        if (is_a_step or is_round) and is_fine:
            size = size + largest.clamp_max(LARGEST_OFFSET)
        shift = size * self._share
        if self._way is Way.OUTWARD:
            shift = shift * values.sign()
        elif self._way is Way.BY_TURNS:
            shift = shift * (1 - 2 * (torch.arange(shift.numel(), device=shift.device) % 2)).view(shift.shape)
        stays = (values == 0) | values.isinf()
        if not self._is_inexact and not (is_round and self._halves):
            stays |= values == values.float() if is_fine else values == values.round()
        # A quantiser's largest value is 127, and one more would wrap around in the cast that follows.
        limit = largest * (1 + FINE)
        return torch.where(stays, values, (values + shift).clamp(-limit, limit))


def _is_inexact(name: str, args: Any) -> bool:
    factor = args[1] if len(args) > 1 and isinstance(args[1], int | float) else None
    if factor is not None and name in ("mul", "div"):
        is_a_power_of_two = abs(math.frexp(factor)[0]) == 0.5
        return not is_a_power_of_two and (name == "div" or factor * 256 % 1 != 0)
    return name in _INEXACT
