"""The tensors behind a launch's arguments, and the kinds of argument that a GPU takes and the interpreter does not.

To a GPU, any object with `data_ptr` and `dtype` is a pointer. Libraries use such objects for negative strides.
"""

import copy
import inspect
import operator
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import MethodType
from typing import Any

import numpy as np
import torch
from triton.runtime.jit import TensorWrapper

from specrun.model.signals import Unsupported
from specrun.tensors import living
from specrun.tensors.layouts import Geometry

Substitute = Callable[[str, Any], Any]  # takes a name, such as `pair[0]`, and a value; gives what is to take its place


class PointerArgument:
    """Stands in for an object that has `data_ptr` and is no tensor. `base` has the elements that it may reach."""

    def __init__(self, original: Any, held: torch.Tensor, base: torch.Tensor, shift: int) -> None:
        """`held` is the tensor that the original keeps. `shift` is in bytes from the start of `base`."""
        self.specrun_parts = original, held, shift
        self.base, self.dtype = base, original.dtype

    @classmethod
    def of(cls, name: str, value: Any) -> "PointerArgument":
        if isinstance(value, cls):
            return value
        address = value.data_ptr()
        held = _tensor_behind(value, address)
        if held is None:
            raise Unsupported(f"its argument {name} points to no tensor of torch's", "unusual-tensor")
        base = _within_reach(value, held, address)
        return cls(value, held, base, address - base.data_ptr())

    def moved_to(self, base: torch.Tensor) -> "PointerArgument":
        original, held, shift = self.specrun_parts
        return PointerArgument(original, held, base, shift)

    def data_ptr(self) -> int:
        return self.base.data_ptr() + self.specrun_parts[2]

    def __getattr__(self, name: str) -> Any:
        """A grid function may ask for more, and a config's hook may write: that must reach `base`, not the original."""
        if name.startswith(("__", "specrun_")):
            raise AttributeError(name)
        original, held, _ = self.specrun_parts
        value = getattr(original, name)
        if value is held:
            return self.base
        if getattr(value, "__self__", None) is held:
            return getattr(self.base, value.__name__)
        return MethodType(value.__func__, self) if inspect.ismethod(value) and value.__self__ is original else value


def _tensor_behind(value: Any, address: int) -> torch.Tensor | None:
    """One that the object keeps, or else any that is alive."""
    kept = [getattr(value.data_ptr, "__self__", None), *getattr(value, "__dict__", {}).values()]
    kept += [getattr(value, slot, None) for slot in getattr(value, "__slots__", ())]
    for tensor in filter(living.has_plain_memory, (each for each in kept if isinstance(each, torch.Tensor))):
        if tensor.data_ptr() == address or living.lie_in(tensor.untyped_storage(), address):
            return tensor
    return next(iter(living.tensors_at(np.array([address]))), None)


def _within_reach(value: Any, held: torch.Tensor, address: int) -> torch.Tensor:
    """What the object's own shape and strides name; else its tensor; and where neither fits, the whole storage."""
    storage, stated = held.untyped_storage(), _stated_layout(value)
    if stated is None or stated == (held.shape, held.stride()):
        span = Geometry(tuple(held.shape), held.stride()).span * held.element_size()
        if 0 <= address - held.data_ptr() < max(span, 1):
            return held
    elif isinstance(dtype := value.dtype, torch.dtype):
        shape, strides = stated
        backwards = sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True) if stride < 0)
        start, rest = divmod(address - storage.data_ptr() + backwards * dtype.itemsize, dtype.itemsize)
        geometry = Geometry(shape, tuple(map(abs, strides)))
        if not rest and 0 <= start <= storage.nbytes() // dtype.itemsize - geometry.span:
            return torch.empty(0, dtype=dtype, device=held.device).set_(storage, start, shape, geometry.strides)
    return living.whole_storage(storage, held.dtype)


def _stated_layout(value: Any) -> tuple[tuple[int, ...], tuple[int, ...]] | None:
    try:
        shape, strides = tuple(value.shape), tuple(value.stride())
    except (AttributeError, TypeError):
        return None
    return (shape, strides) if len(shape) == len(strides) else None


def is_pointer_object(value: Any) -> bool:
    if isinstance(value, torch.Tensor) or (type(value) is TensorWrapper and isinstance(value.base, torch.Tensor)):
        return False
    return hasattr(value, "data_ptr")


def map_leaves(swap: Substitute, name: str, value: Any) -> Any:
    """Through tuples, however deep. One in which nothing changes keeps its class, such as `torch.Size`."""
    if not isinstance(value, tuple):
        return swap(name, value)
    items = [map_leaves(swap, f"{name}[{index}]", item) for index, item in enumerate(value)]
    return value if all(map(operator.is_, items, value)) else getattr(value, "_make", tuple)(items)


def map_tensor(swap: Substitute, name: str, value: Any) -> Any:
    """A leaf with its tensor replaced, if it has one. Raises `Unsupported` for a pointer to other memory."""
    if isinstance(value, torch.Tensor):
        return swap(name, value)
    if is_pointer_object(value):
        pointer = PointerArgument.of(name, value)
        return pointer.moved_to(swap(name, pointer.base))
    if not isinstance(getattr(value, "base", None), torch.Tensor):
        return value
    holder = copy.copy(value)  # a descriptor, or a reinterpreted tensor
    vars(holder).update({key: list(each) for key, each in vars(value).items() if isinstance(each, list)})
    holder.base = swap(name, value.base)
    if hasattr(holder, "data"):
        holder.data = holder.base
    return holder


def tensors_by_name(arguments: dict[str, Any]) -> dict[str, torch.Tensor]:
    """Raises `Unsupported` for a pointer to other memory."""
    tensors: dict[str, torch.Tensor] = {}
    for name, value in arguments.items():
        map_leaves(partial(map_tensor, tensors.setdefault), name, value)
    return tensors


def _map_call(swap: Substitute, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    return map_leaves(swap, "", tuple(args)), {name: map_leaves(swap, name, value) for name, value in kwargs.items()}


def with_stand_ins(args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Each pointer object as a `PointerArgument`, in which `nested.tensors_in` finds its tensor."""
    return _map_call(
        lambda name, each: PointerArgument.of(name, each) if is_pointer_object(each) else each, args, kwargs
    )


def _base_of(_: str, value: Any) -> Any:
    return value.base if isinstance(value, PointerArgument) else value


def to_host(original: Callable[..., Any], executor: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, Any]:
    """The interpreter moves only tensors to the host, so it is given the one behind each pointer object."""
    pointers: dict[str, PointerArgument] = {}

    def taken_out(name: str, value: Any) -> Any:
        if isinstance(value, PointerArgument):
            pointers[name] = value
        return _base_of(name, value)

    def put_back(name: str, value: Any) -> Any:
        return pointers[name].moved_to(value) if name in pointers else value

    return _map_call(put_back, *original(executor, *_map_call(taken_out, args, kwargs)))


def from_host(
    original: Callable[..., None], executor: Any, args: Any, on_host: Any, named: Any, named_on_host: Any
) -> None:
    args, named = _map_call(_base_of, args, named)
    on_host, named_on_host = _map_call(_base_of, on_host, named_on_host)
    original(executor, args, on_host, named, named_on_host)


def execute(original: Callable[..., None], executor: Any, /, *args: Any, **kwargs: Any) -> None:
    with suppress(Unsupported):  # then Triton refuses the object in its own words
        args, kwargs = with_stand_ins(args, kwargs)
    if executor.fn.__code__.co_flags & inspect.CO_VARARGS:
        executor.fn = _ByName(executor.fn)
    original(executor, *args, **kwargs)


class _ByName:
    """The interpreter passes each argument by its name, which a kernel with `*args` does not take."""

    def __init__(self, function: Any) -> None:
        self._function, self.__signature__ = function, inspect.signature(function)
        self.__name__, self.__globals__, self.__code__ = function.__name__, function.__globals__, function.__code__

    def __call__(self, **named: Any) -> None:
        bound = inspect.BoundArguments(self.__signature__, named)
        self._function(*bound.args, **bound.kwargs)
