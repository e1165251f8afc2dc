"""Repeats each torch operation in 64 bits beside the real one, to show what a result would be without rounding.

The code sees only the real, narrow tensors. So whatever it takes from their dtypes keeps its meaning.
"""

from collections.abc import Collection
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only
from torch.utils.weak import WeakIdKeyDictionary

from specrun.tensors import nested
from specrun.tensors.convert import widened
from specrun.tensors.modes import ReferenceMode

_TOP_BIT = -(2**63)
_IN_NUMPY: dict[str, Any] = {
    **dict.fromkeys(("__rshift__", "bitwise_right_shift"), np.right_shift),
    **dict.fromkeys(("remainder", "fmod"), np.remainder),
    **{"floor_divide": np.floor_divide, "maximum": np.maximum, "minimum": np.minimum},
    **{"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal},
}
_BY_ORDER = ("max", "min", "amax", "amin", "cummax", "cummin", "sort", "topk", "median", "argmax", "argmin")


class Mirror(ReferenceMode):
    def __init__(self, dtypes: Collection[torch.dtype]) -> None:
        """`dtypes` are widened wherever they are asked for. A cast to any other is meant, and is kept."""
        super().__init__()  # type: ignore[no-untyped-call]
        self._dtypes = set(dtypes) - {torch.uint64, torch.bool}
        self._mirrored: Any = WeakIdKeyDictionary()

    def mirrored(self, tensor: torch.Tensor) -> torch.Tensor:
        if tensor not in self._mirrored:
            self._mirrored[tensor] = widened(tensor) if tensor.dtype in self._dtypes else tensor.clone()
        mirrored: torch.Tensor = self._mirrored[tensor]
        return mirrored

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if any(getattr(each, "dtype", None) == torch.uint64 for each in tree_leaves(args)):
            return _on_uint64(func, args, kwargs)
        wide_args, wide_kwargs = tree_map(self._wide, (args, kwargs))
        result = func(*args, **kwargs)
        if _draws(func, args, kwargs) or _follows_the_dtype(func):
            for each in nested.tensors_in(result):  # its mirror starts afresh from the real result
                self._mirrored.pop(each, None)
            return result
        wide_result = func(*wide_args, **wide_kwargs)
        for real, mirrored in zip(nested.tensors_in(result), nested.tensors_in(wide_result), strict=True):
            self._mirrored[real] = mirrored
        return result

    def _wide(self, value: Any) -> Any:
        if isinstance(value, torch.dtype) and value in self._dtypes:
            return torch.float64 if value.is_floating_point else torch.int64
        return self.mirrored(value) if isinstance(value, torch.Tensor) else value


class Exits(TorchFunctionMode):
    """Notices values that leave torch, where a mirror cannot follow them."""

    def __init__(self, mirror: Mirror) -> None:
        super().__init__()
        self._mirror = mirror
        self.lost_track = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name in ("numpy", "__array__", "__dlpack__", "data_ptr"):
            self.lost_track = True
        elif name in ("item", "tolist", "__float__", "__int__", "__index__", "__bool__"):
            # Python's numbers are wide, so nothing is lost unless the value was already rounded.
            with _disable_current_modes():
                self.lost_track |= args[0].tolist() != self._mirror.mirrored(args[0]).tolist()
        return func(*args, **(kwargs or {}))


def _draws(func: Any, args: Any, kwargs: Any) -> bool:
    """Fused attention and recurrent layers are marked as random even when they have no dropout."""
    if torch.Tag.nondeterministic_seeded not in func.tags:
        return False
    names = [each.name for each in func._schema.arguments]
    given = dict(zip(names, args, strict=False)) | kwargs
    dropout = next((name for name in names if name in ("dropout", "dropout_p")), None)
    return dropout is None or bool(given.get(dropout))


def _follows_the_dtype(func: Any) -> bool:
    """Whether the operation means something else in another dtype: the bits, a limit or a neighbour."""
    by_limits = func.overloadpacket.__name__.rstrip("_") in ("nan_to_num", "nextafter")
    return by_limits or func is torch.ops.aten.view.dtype


def _on_uint64(func: Any, args: Any, kwargs: Any) -> Any:
    """torch has few operations on uint64. Most of the others are those of int64 on the same bits."""
    name = func.overloadpacket.__name__
    if name in _IN_NUMPY:
        operands = tree_map_only(torch.Tensor, lambda each: each.cpu().numpy().astype(np.uint64), args)
        return torch.from_numpy(np.asarray(_IN_NUMPY[name](*operands))).to(nested.tensors_in(args)[0].device)
    try:
        return func(*args, **kwargs)
    except RuntimeError:
        pass
    flip = _TOP_BIT if name in _BY_ORDER else 0  # flipped, signed numbers have the order of the unsigned ones
    signed = tree_map_only(torch.Tensor, lambda x: x.view(torch.int64) ^ flip if x.dtype == torch.uint64 else x, args)
    result = func(*signed, **kwargs)
    values = result[0] if isinstance(result, tuple) else result
    if name.startswith("arg") or getattr(values, "dtype", None) != torch.int64:
        return result
    values = (values ^ flip).view(torch.uint64)
    return (values, *result[1:]) if isinstance(result, tuple) else values
