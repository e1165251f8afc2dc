"""Arithmetic in which zero times NaN is zero. Under it, a NaN reaches only the results that truly depend on it.

That holds for the zeros of a mask or a softmax. A state that starts at zero, or the padding of a convolution, is
ordinary data: whatever it is multiplied by is in use, so its zeros absorb nothing.
"""

from typing import Any
from weakref import WeakSet

import torch

from specrun.tensors import nested
from specrun.tensors.modes import ReferenceMode

_aten: Any = torch.ops.aten
_PRODUCTS = (_aten.mm.default, _aten.bmm.default, _aten.mv.default, _aten.dot.default)
_ADDED_PRODUCTS = (_aten.addmm.default, _aten.baddbmm.default, _aten.addmv.default)
_MAKE_DATA = (_aten.zeros.default, _aten.zeros_like.default, _aten.new_zeros.default, _aten.constant_pad_nd.default)
_COPY_DATA = (_aten.cat.default, _aten.clone.default, _aten._to_copy.default)


class AbsorbingZeros(ReferenceMode):  # type: ignore[no-untyped-call]
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._data: WeakSet[torch.UntypedStorage] = WeakSet()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        operands = args[-2:] if func in _ADDED_PRODUCTS else args
        dense = (each for each in nested.tensors_in(operands) if each.layout == torch.strided)
        has_data = any(each.untyped_storage() in self._data for each in dense)
        result = func(*args, **(kwargs or {})) if has_data else _absorbed(func, args, kwargs or {})
        if func in _MAKE_DATA or (has_data and func in _COPY_DATA):
            self._data.add(result.untyped_storage())
        elif has_data and func._schema.is_mutable and torch.is_tensor(args[0]):  # as when ones are put into a mask
            self._data.discard(args[0].untyped_storage())
        return result


def _absorbed(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    if func in (_aten.mul.Tensor, _aten.mul_.Tensor) and all(map(torch.is_tensor, args)):
        is_zero = (args[0] == 0) | (args[1] == 0)
        return func(*args).masked_fill_(is_zero, 0)
    if func not in (*_PRODUCTS, *_ADDED_PRODUCTS) or not args[-1].is_floating_point() or _is_causal(args[-2]):
        return func(*args, **kwargs)
    *added, left, right = args
    reaching = left.isnan().float() @ (right != 0).float() + (left != 0).float() @ right.isnan().float()
    clean = (each.masked_fill(each.isnan(), 0) for each in (left, right))
    return func(*added, *clean, **kwargs).masked_fill_(reaching > 0, torch.nan)


def _is_causal(weights: torch.Tensor) -> bool:
    """With fewer queries than keys the last keys count for nothing, and yet they are tokens like the others."""
    if weights.ndim < 2 or weights.shape[-2] < 2:
        return False
    above = torch.ones(weights.shape[-2:], dtype=torch.bool, device=weights.device).triu(1)
    return bool(((weights == 0) == above).all())
