"""Notices where torch gives one of several right answers, so that a kernel need not give the same.

It also notices the kinds of operation that a probe must know of.
"""

import re
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from specrun.tensors.values import limits

_CASTS = ("to", "type", "type_as", "char", "byte", "short", "int", "long")
_SORTS = ("topk", "sort", "argsort", "kthvalue", "median", "nanmedian", "mode")
_SELECTIONS = (*_SORTS, "argmax", "argmin", "max", "min")
# What leaves torch cannot be followed, and may be sorted anywhere.
_ANY_ORDER = (*_SORTS, "numpy", "__array__", "tolist")
# Parts of names, so that softmax and layer_norm count too. A name that matches by chance costs only one more probe.
_REDUCTION = re.compile("(?<!ein)sum|mean|norm|var|std|loss|entropy|attention|pool|(?<!clamp_)(max|min)(?!imum)")


class Conventions(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.casts_out_of_range = self.leaves_ties_open = self.looks_for_nan = self.has_a_running_product = False
        self.reduces = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        result = func(*args, **kwargs)
        if name in _ANY_ORDER and not kwargs.get("stable"):
            self.leaves_ties_open = True
        if name in _ANY_ORDER or _REDUCTION.search(name):
            self.reduces = True
        if "nan" in name or name in ("isfinite", "fmax", "fmin"):
            self.looks_for_nan = True
        if name in ("cumprod", "cumprod_"):
            self.has_a_running_product = True
        if name in _CASTS and _is_integer(result) and args[0].is_floating_point():
            (lowest, highest), given = limits(result.dtype), args[0].detach().double().nan_to_num(0).trunc()
            self.casts_out_of_range |= bool(((given < float(lowest)) | (given > float(highest))).any())
        return result


class VariedSelections(TorchFunctionMode):
    """Varies what a maximum or a sort chooses among. Scores that saturate tie whatever is done to the inputs."""

    def __init__(self, variation: Callable[[str, torch.Tensor], torch.Tensor]) -> None:
        super().__init__()
        self._variation = variation

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        scores = args[0] if args and getattr(func, "__name__", "") in _SELECTIONS else None
        if isinstance(scores, torch.Tensor) and scores.is_floating_point():
            args = (self._variation("the scores", scores), *args[1:])
        return func(*args, **(kwargs or {}))


class VariedAngles(TorchFunctionMode):
    """Varies what a sine is taken of. A large angle is rounded coarsely, even if no float input leads to it."""

    def __init__(self, variation: Callable[[str, torch.Tensor], torch.Tensor]) -> None:
        super().__init__()
        self._variation = variation

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        angles = args[0] if args and getattr(func, "__name__", "") in ("sin", "cos") else None
        if not isinstance(angles, torch.Tensor) or not angles.is_floating_point() or kwargs:
            return func(*args, **(kwargs or {}))
        wide = angles.double()
        moved = self._variation("an angle", wide.detach().clone()) - wide.detach()
        return func(wide + moved).to(angles.dtype)


def _is_integer(value: Any) -> bool:
    if not isinstance(value, torch.Tensor):
        return False
    return not (value.is_floating_point() or value.is_complex() or value.dtype == torch.bool)
