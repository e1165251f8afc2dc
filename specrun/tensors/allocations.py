"""Gives what a `call` allocates the poison and guard zones that the spec's own tensors have."""

import os
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch._C import DispatchKey
from torch.utils._pytree import tree_leaves

from specrun.model.dtypes import DTYPES
from specrun.tensors import autograd, nested
from specrun.tensors.convert import name_of
from specrun.tensors.layouts import Geometry
from specrun.tensors.memory import Memory
from specrun.tensors.modes import CallMode
from specrun.tensors.operators import native_in_this_thread
from specrun.util import builtin_calls
from specrun.util.tracebacks import caller_outside

_UNWRITTEN = {"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"}
_FILLED = {"clone", "_to_copy", "arange", "eye", "cat", "stack", "repeat", "constant_pad_nd"} | {
    name
    for word in ("zeros", "ones", "full", "rand", "randn", "randint")
    for name in (word, f"{word}_like", f"new_{word}")
}
_WITHOUT_ARITHMETIC = {*_UNWRITTEN, *_FILLED, "copy_", "fill_", "zero_", "set_", "_unsafe_view", "_local_scalar_dense"}
_SUBJECTS = os.path.join(os.path.dirname(os.path.dirname(__file__)), "subjects")
_NOT_THE_CALLER = (
    os.path.dirname(torch.__file__) + os.sep,
    __file__,
    os.path.join(os.path.dirname(_SUBJECTS), "backends", ""),  # which may pretend that there is a GPU
    os.path.join(_SUBJECTS, "executor", "origins.py"),  # a subclass of the mode
    os.path.join(_SUBJECTS, "launch", "marks.py"),  # these two see an audit's calls of `torch.empty`
    builtin_calls.__file__,
)


class GuardedAllocations(CallMode):
    def __init__(self, memory: Memory, device: torch.device, place_of: Callable[[str, int], str], guards: bool) -> None:
        """`place_of` names a file and line as the user knows them. Without `guards` the mode only watches."""
        super().__init__()  # type: ignore[no-untyped-call]
        self._memory, self._device, self._place_of, self._guards = memory, device, place_of, guards
        self.on_arithmetic: Callable[[str, Any], None] = lambda name, args: None  # is told of torch's operations
        self._key = DispatchKey.CPU if device.type == "cpu" else DispatchKey.CUDA

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if isinstance(func, torch._ops.HigherOrderOperator):
            return func(*args, **kwargs)
        if func.namespace != "aten":
            return self._enter_custom_op(func, args, kwargs)
        # Such as `to` and `pad`, which come whole where autograd is not at work.
        if _is_made_of_others(func, self._key) and all(map(_is_plain, nested.tensors_in((args, kwargs)))):
            with self:
                return func._op_dk(DispatchKey.CompositeImplicitAutograd, *args, **kwargs)
        result = func(*args, **kwargs)
        name = func.overloadpacket.__name__
        if not func.is_view and name not in _WITHOUT_ARITHMETIC:
            self.on_arithmetic(name, args)
        if (name in _UNWRITTEN or name in _FILLED) and "out" not in kwargs and self._can_guard(result):
            geometry = Geometry(tuple(result.shape), result.stride())
            values = None if name in _UNWRITTEN else result
            label = f"the tensor from {name.strip('_')}() {self._whence()}"
            with native_in_this_thread():
                block = self._memory.place(label, result.dtype, geometry, result.device, values)
            block.may_be_an_input = False
            self._memory.allocated.append(block)
            return block.tensor
        return result

    def _enter_custom_op(self, func: Any, args: Any, kwargs: Any) -> Any:
        """torch switches a mode off inside an operation; a custom one allocates there, so switch it on again."""
        leaves, tensors = tree_leaves((args, kwargs)), nested.tensors_in((args, kwargs))
        devices = [each.device for each in tensors] or [leaf for leaf in leaves if isinstance(leaf, torch.device)]
        runs_elsewhere = devices and all(device.type != self._device.type for device in devices)
        if func.namespace in ("prim", "prims", "profiler") or runs_elsewhere or not all(map(_is_plain, tensors)):
            return func(*args, **kwargs)
        with self:
            return func.redispatch(torch._C.DispatchKeySet(self._key), *args, **kwargs)

    def _can_guard(self, tensor: torch.Tensor) -> bool:
        """An empty tensor is left alone: it is made to be resized, which guarded storage forbids."""
        return (
            self._guards
            and _is_plain(tensor)
            and tensor.device.type == self._device.type
            and name_of(tensor.dtype) in DTYPES
            and tensor.numel() > 0
            and all(stride > 0 for stride in tensor.stride())
            # A CUDA graph forbids copies from the host, and would fill the guard zones only when it is replayed.
            and not (tensor.is_cuda and torch.cuda.is_current_stream_capturing())
        )

    def _whence(self) -> str:
        at = caller_outside(_NOT_THE_CALLER)
        if at.file.startswith((*_NOT_THE_CALLER, autograd.__file__)):  # a GPU's backward pass has a thread of its own
            return "in the backward pass"
        return f"at {self._place_of(at.file, at.line)}"


# Under `torch.compile`, dynamo would trace the mode itself, and all that it calls.
_frames: Any = torch._C._dynamo.eval_frame
_frames.set_code_exec_strategy(
    GuardedAllocations.__torch_dispatch__.__code__,
    _frames._FrameExecStrategy(_frames._FrameAction.SKIP, _frames._FrameAction.SKIP),
)


def _is_plain(tensor: torch.Tensor) -> bool:
    is_dense = tensor.layout == torch.strided and not tensor.is_nested and not tensor.is_quantized
    return type(tensor) in (torch.Tensor, torch.nn.Parameter) and is_dense


@cache
def _is_made_of_others(func: Any, key: DispatchKey) -> bool:
    has = partial(torch._C._dispatch_has_kernel_for_dispatch_key, func.name())
    return torch._C._dispatch_has_kernel(func.name()) and has(DispatchKey.CompositeImplicitAutograd) and not has(key)
