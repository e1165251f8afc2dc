"""Makes a reference decide its close calls the other way, as a right kernel may whose values are rounded otherwise.

A close call is a comparison of two values that nearly agree, or a choice among scores that do. Values that are exactly
equal are left so, since `>=` for `>` is a fault, unless torch itself promises no order for them, as in `topk`. Inputs
are exact, so nothing is close before the reference has computed something.
"""

import re
from typing import Any

import torch

from specrun.tensors.modes import ReferenceMode

TURNS = 3  # each favours every third score in their order, so any one of three close scores wins once
_COMPARISONS = ("gt", "ge", "lt", "le")
_KINKS = ("relu", "leaky_relu", "sign", "sgn")  # they compare with zero, for their value or for their gradient
_CHOICES = ("argmax", "argmin", "max", "min", "topk", "sort")
_ADDS = re.compile(r"^(add|sub|rsub|sum|mean|cumsum|mv|dot)$|mm$|conv|norm")  # these may cancel
_ROUNDS = re.compile(r"^(mul|div|exp|log|pow|r?sqrt|reciprocal|sigmoid|tanh|sin|cos|gelu|silu|softplus)|softmax")
_BREAKS_A_TIE = 2.0**-32  # far below a step of float32


class CloseCalls(ReferenceMode):
    """Two values are close if they differ by less than `share` of their size."""

    def __init__(self, share: float, turn: int) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._share, self._turn = share, turn
        self._has_rounded = self._has_added = self.met_one = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, func.overloadpacket.__name__
        values = args[0] if args else None
        if not isinstance(values, torch.Tensor) or values.dtype != torch.float64 or not values.numel():
            return func(*args, **kwargs)
        if name in _COMPARISONS or name in _KINKS:
            return func(self._across(values, args[1] if name in _COMPARISONS else 0), *args[1:], **kwargs)
        if name in _CHOICES and "out" not in func._overloadname:
            return self._chosen(func, args, kwargs)
        self._has_added |= bool(_ADDS.search(name))
        self._has_rounded |= self._has_added or bool(_ROUNDS.search(name))
        return func(*args, **kwargs)

    def _doubt(self, values: torch.Tensor) -> torch.Tensor:
        """How far a kernel's own values may lie from these."""
        size = values.abs().nan_to_num(0.0, 0.0, 0.0)
        if self._has_added:  # the median, since a mask's -1e9 says nothing of the other values
            size = size + size.median()
        return size * (self._share if self._has_rounded else 0.0)

    def _across(self, values: torch.Tensor, threshold: Any) -> torch.Tensor:
        """Those just below the threshold are mirrored in it, or in the next turn those just above."""
        gap = (values - threshold) * (1 if self._turn % 2 else -1)
        doubt = self._doubt(values)
        is_close = (gap > 0) & (gap < doubt)
        self.met_one |= bool((gap.abs() < doubt).any())
        return torch.where(is_close, 2 * threshold - values, values)

    def _chosen(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        defaults = {each.name: each.default_value for each in func._schema.arguments}
        given = defaults | dict(zip(defaults, args, strict=False)) | kwargs
        scores, name = args[0], func.overloadpacket.__name__
        if "dim" not in given or not scores.ndim:  # a plain maximum, which gives no index
            return func(*args, **kwargs)
        dim, has_no_order = given["dim"], name == "topk" or (name == "sort" and not given.get("stable"))
        lined_up = scores.flatten() if dim is None else scores.movedim(dim, -1)
        shift = self._shifts(lined_up, parts_equals=has_no_order)
        shift = shift.view(scores.shape) if dim is None else shift.movedim(-1, dim)
        self.met_one |= bool(shift.any())
        result = func(scores + shift, *args[1:], **kwargs)
        if isinstance(result, torch.Tensor):
            return result
        indices = result[1] if result[1].ndim == scores.ndim else result[1].unsqueeze(dim)
        return scores.gather(dim, indices).view(result[0].shape), result[1]

    def _shifts(self, scores: torch.Tensor, *, parts_equals: bool) -> torch.Tensor:
        """Along the last dimension. Half of the doubt goes to each of two neighbours."""
        ordered, places = scores.sort(dim=-1, descending=True, stable=True)
        is_new = ordered.diff(dim=-1, prepend=ordered[..., :1]) != 0
        ranks = (is_new | parts_equals).cumsum(-1)
        sign = torch.where(ranks % TURNS == self._turn, 1.0, -1.0)
        shifts = sign * self._doubt(ordered) / 2
        if parts_equals:  # of equal scores the favoured ones lead, and then the earliest, as in most kernels
            size = ordered.abs().nan_to_num(0.0, 0.0, 0.0).clamp_min(1e-30)
            shifts += (sign - ranks / ranks.shape[-1]) * _BREAKS_A_TIE * size
        return torch.empty_like(scores).scatter_(-1, places, shifts)
