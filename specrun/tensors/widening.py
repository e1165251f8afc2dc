"""Takes the rounding out of torch's steps: those of a call, and those of its reference."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from specrun.tensors import nested
from specrun.tensors.convert import is_coded
from specrun.tensors.living import address_of
from specrun.tensors.modes import CallMode
from specrun.tensors.tf32 import is_in_tf32

_TORCH = os.path.dirname(torch.__file__) + os.sep
_AUTOGRAD = os.path.join(_TORCH, "autograd", "graph.py")
# These three are searched in the names of torch's operations.
_TRANSCENDENTAL = re.compile(
    r"exp(?!and)|log(?!ical)|sin(?!gle)|cos|tan(?!t)|erf|pow|gamma|special"
    r"|sigmoid|soft|[egi]lu|mish|attention|entropy"
)
_KEEPS_VALUES = re.compile(r"empty|set_|detach|lift|record_stream|clone|^(cat|stack|index|index_select|embedding)$")
_TAKES_ONE_DTYPE = re.compile(r"^(conv|(bi)?linear$|einsum$|prelu$)|(mm|matmul|matmul__|_norm|attention_forward)$")
_CASTS = {"half": torch.float16, "bfloat16": torch.bfloat16, "float": torch.float32, "double": torch.float64}


def wide_dtype(dtype: torch.dtype, bits: int) -> torch.dtype:
    if not dtype.is_floating_point or dtype.itemsize * 8 >= bits or is_coded(dtype):
        return dtype
    return torch.float64 if bits == 64 else torch.float32


def narrow_sizes(tensors: Iterable[torch.Tensor]) -> set[int]:
    """Of the floats below 32 bits, or of what they are views of. Unlike an address, a size outlives a copy."""
    narrow = (each for each in tensors if each.is_floating_point() and each.itemsize < 4 and not is_coded(each.dtype))
    return {(each if each._base is None else each._base).numel() for each in narrow} - {0}


class Widened(CallMode):
    """Gives a wide float wherever a narrower one is asked for."""

    def __init__(self, bits: int) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._bits = bits
        self.casts: set[torch.dtype] = set()  # the narrow dtypes that values were to be cast to
        self.still_rounds = False  # a narrow tensor from elsewhere, such as a global, led to a narrow result
        self.narrow_tensors: set[int] = set()  # the sizes of all such tensors that were read
        self.has_functions = False  # transcendental ones, or values that were computed outside torch

    @contextmanager
    def applied(self) -> Iterator[None]:
        usual = torch.get_default_dtype()
        torch.set_default_dtype(wide_dtype(usual, self._bits))
        try:
            with self:
                yield
        finally:
            torch.set_default_dtype(usual)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if isinstance(func, torch._ops.HigherOrderOperator):
            return func(*args, **kwargs)
        name = func.overloadpacket.__name__
        # The gradient of a narrow leaf that is no input, such as a module's parameter, must fit that leaf.
        if name in ("_to_copy", "add_", "copy_") and _is_autograds_own(sys._getframe().f_back):
            return func(*args, **kwargs)
        if name in ("_to_copy", "to"):
            self.casts.update(each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.dtype))
        if func is not torch.ops.aten.view.dtype:
            args, kwargs = tree_map_only(torch.dtype, lambda dtype: wide_dtype(dtype, self._bits), (args, kwargs))
        self.narrow_tensors |= narrow_sizes(nested.tensors_in((args, kwargs)))
        if is_in_tf32(name, args):
            result = tree_map_only(torch.Tensor, torch.Tensor.float, func(*_widened(args, 64), **kwargs))
        else:
            result = func(*args, **kwargs)
        self.has_functions |= _is_a_function(func, name, args)
        if not func.is_view and not _KEEPS_VALUES.search(name):
            tensors = [each for each in nested.tensors_in(result) if not is_coded(each.dtype)]
            self.still_rounds |= any(each.is_floating_point() and each.itemsize < 4 for each in tensors)
        return result


class WidenedParameters(TorchFunctionMode):
    """A module's own parameters are no inputs, and so stay narrow. Its layers would refuse a wide input."""

    def __init__(self, bits: int) -> None:
        super().__init__()
        self._bits = bits

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if _TAKES_ONE_DTYPE.search(getattr(func, "__name__", "")) and "out" not in kwargs:
            args, kwargs = _widened((args, kwargs), self._bits)
        return func(*args, **kwargs)


def _widened(args: Any, bits: int) -> Any:
    return tree_map_only(torch.Tensor, lambda tensor: tensor.to(wide_dtype(tensor.dtype, bits)), args)


def _is_autograds_own(caller: Any) -> bool:
    return caller is None or caller.f_code.co_filename == _AUTOGRAD


def _is_a_function(func: Any, name: str, args: Any) -> bool:
    if name == "pow" and isinstance(args[1], int | float):
        return bool(2 * args[1] % 1)
    if name == "lift_fresh":
        return bool(args[0].numel() > 1)
    return func.namespace != "aten" or ("relu" not in name and bool(_TRANSCENDENTAL.search(name)))


class Disguised(TorchFunctionMode):
    """Tells the user's Python the dtypes that widened tensors had. torch and Triton are told the truth."""

    def __init__(self, dtypes: Mapping[int, torch.dtype]) -> None:
        """`dtypes` is by the address of a tensor's storage."""
        super().__init__()
        self._dtypes = dict(dtypes)
        packages = (sys.modules.get(name) for name in ("torch", "triton", "specrun"))
        self._libraries = (*(os.path.dirname(each.__file__ or "") + os.sep for each in packages if each), "<string>")

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if type(result) is torch.Tensor and result.is_floating_point() and address_of(result):
            self._follow(result, getattr(func, "__name__", ""), (args, kwargs))
        if not isinstance(result, torch.dtype) or not result.is_floating_point or func.__name__ != "__get__":
            return result
        frame = sys._getframe(1)
        while frame.f_back and frame.f_code.co_name == "__torch_function__":  # of another mode
            frame = frame.f_back
        if frame.f_code.co_filename.startswith(self._libraries):
            return result
        return self._dtypes.get(args[0].untyped_storage().data_ptr(), result)

    def _follow(self, made: torch.Tensor, function: str, arguments: object) -> None:
        """A new tensor would have had the dtype that was asked for, or else that of the tensors it is made from."""
        leaves = tree_leaves(arguments)
        given = [each for each in leaves if isinstance(each, torch.Tensor) and each.is_floating_point()]
        if address_of(made) in map(address_of, given):
            return
        asked = {each for each in leaves if isinstance(each, torch.dtype)}
        asked |= {_CASTS[function]} if function in _CASTS else set()
        dtypes = asked or {self._dtypes.get(address_of(each), each.dtype) for each in given}
        self._dtypes[address_of(made)] = dtypes.pop() if len(dtypes) == 1 else made.dtype
