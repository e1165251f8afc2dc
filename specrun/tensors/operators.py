"""Keeps specrun's own work with tensors, and references, from operators that a library has replaced.

A library such as FlagGems registers its kernels for torch's operators with `torch.library`, for the whole process. Our
own `fill_` would then run the code under test. torch gives no way back to an operator's own kernel once another covers
it. So we see each registration as it is made, keep the kernel that it covers, and register a switch between the two.
"""

import functools
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch

from specrun.util.tracebacks import caller_outside

_TORCH = os.path.dirname(torch.__file__) + os.sep
_KEYS = ("CPU", "CUDA", "AutogradCPU", "AutogradCUDA")  # a kernel for a key such as `Autograd` is called under these
_WIDEST = {bool: torch.bool, int: torch.int64, float: torch.float64, complex: torch.complex128}
_own_kernels: dict[str, dict[str, Any]] = {}  # torch's, by operator and key
_thread = threading.local()
_is_native_everywhere = False


@contextmanager
def native_in_this_thread() -> Iterator[None]:
    before, _thread.is_native = getattr(_thread, "is_native", False), True
    try:
        yield
    finally:
        _thread.is_native = before


@contextmanager
def native_everywhere(is_native: bool) -> Iterator[None]:
    """For a case, whose backward passes run in other threads."""
    global _is_native_everywhere
    before, _is_native_everywhere = _is_native_everywhere, is_native
    try:
        yield
    finally:
        _is_native_everywhere = before


@functools.cache
def watch_registrations() -> None:
    """For good, as the switches stay too. An operator that was replaced before this call stays replaced."""
    register = torch.library.Library.impl

    @functools.wraps(register)
    def impl(
        library: Any, op_name: Any, fn: Any, dispatch_key: str = "", *, with_keyset: bool = False, **more: Any
    ) -> Any:
        is_torchs = caller_outside((__file__, torch.library.__file__)).file.startswith(_TORCH)
        is_a_kernel = callable(fn) and fn is not torch.library.fallthrough_kernel
        if library.ns == "aten" and is_a_kernel and not is_torchs and (dispatch_key or library.dispatch_key) != "Meta":
            name = op_name._name if isinstance(op_name, torch._ops.OpOverload) else str(op_name)
            fn, with_keyset = _switch(_kernels_of(name.removeprefix("aten::")), fn, with_keyset), True
        return register(library, op_name, fn, dispatch_key, with_keyset=with_keyset, **more)  # type: ignore[no-untyped-call]

    torch.library.Library.impl = impl  # type: ignore[method-assign, assignment]


def replaced_names() -> set[str]:
    return {f"aten::{name}" for name in _own_kernels}


def _kernels_of(name: str) -> dict[str, Any]:
    """Only the first time are they torch's own."""
    if name not in _own_kernels:
        _own_kernels[name] = {}
        for key in _KEYS:
            with suppress(RuntimeError):  # it has none for this key
                _own_kernels[name][key] = torch.library.get_kernel(f"aten::{name}", key)
    return _own_kernels[name]


def _switch(own: dict[str, Any], theirs: Callable[..., Any], takes_keys: bool) -> Callable[..., Any]:
    def kernel(keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        is_native = _is_native_everywhere or getattr(_thread, "is_native", False)
        if is_native and (native := own.get(keys.highestPriorityTypeId().name)):
            return native.call_boxed(keys, *_as_tensors(args, native.op_handle.schema()), **kwargs)
        return theirs(keys, *args, **kwargs) if takes_keys else theirs(*args, **kwargs)

    return kernel


def _as_tensors(args: tuple[Any, ...], schema: Any) -> list[Any]:
    """For `x + 1`, Python's kernel is given a number where torch's takes a tensor. The result must keep its dtype."""
    other = next((each for each in args if isinstance(each, torch.Tensor)), None)
    values = list(args)
    for position, (value, parameter) in enumerate(zip(args, schema.arguments, strict=False)):
        if type(value) in _WIDEST and isinstance(parameter.type, torch.TensorType):
            dtype = torch.result_type(value if other is None else other, value)
            if other is not None and other.dim() and dtype == other.dtype:  # then no digit need be lost
                dtype = _WIDEST[type(value)]
            values[position] = torch.scalar_tensor(value, dtype=dtype, device="cpu")
    return values
