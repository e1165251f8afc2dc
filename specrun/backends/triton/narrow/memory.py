"""The accesses to memory that do more than move bits: atomic additions, and loads that pad with NaN."""

from collections.abc import Callable
from typing import Any

import numpy as np
import triton.language as tl
from triton._C.libtriton import interpreter as native
from triton._C.libtriton import ir
from triton.runtime.interpreter import TensorHandle

from specrun.backends.triton.narrow.formats import BFLOAT16_NAN, is_narrow, narrowed, numbers, refuse, spelled
from specrun.model.signals import Unsupported


def atomic(original: Callable[..., Any], builder: Any, *args: Any) -> Any:
    operation, pointers, values, mask, *_ = args
    if not is_narrow(values.dtype):
        return original(builder, *args)
    if operation != ir.ATOMIC_OP.FADD or not values.dtype.scalar.is_bf16():
        refuse(values.dtype)
    addresses, terms = pointers.data.ravel(), numbers(values).ravel()
    waiting = np.flatnonzero(np.broadcast_to(mask.data, pointers.data.shape))
    old = TensorHandle(np.zeros(addresses.size, np.uint16), tl.bfloat16)
    while waiting.size:  # lanes that share an address take turns, and each rounds
        distinct, firsts = np.unique(addresses[waiting], return_index=True)
        lanes, everywhere = waiting[firsts], np.ones(distinct.size, bool)
        found = TensorHandle(native.load(distinct, everywhere, old.data[lanes], old.data.dtype), tl.bfloat16)
        native.store(distinct, narrowed(numbers(found) + terms[lanes], tl.bfloat16).data, everywhere)
        old.data[lanes], waiting = found.data, np.delete(waiting, firsts)
    return TensorHandle(old.data.reshape(pointers.data.shape), tl.bfloat16)


def descriptor_load(original: Callable[..., Any], builder: Any, descriptor: Any, *args: Any, **kwargs: Any) -> Any:
    block = original(builder, descriptor, *args, **kwargs)
    if descriptor.padding == ir.PADDING_OPTION.PAD_NAN and is_narrow(block.dtype):
        return _padded_with_nan(block, descriptor.materialize_pointers(args[0])[1])
    return block


def block_pointer_load(original: Callable[..., Any], builder: Any, *args: Any) -> Any:
    pointer, checked_axes, padding, *_ = args
    block = original(builder, *args)
    if padding == ir.PADDING_OPTION.PAD_NAN and is_narrow(block.dtype):
        return _padded_with_nan(block, pointer.materialize_pointers(checked_axes)[1])
    return block


def _padded_with_nan(block: Any, is_inside: Any) -> Any:
    if not block.dtype.scalar.is_bf16():
        raise Unsupported(f"the interpreter cannot pad {spelled(block.dtype)} with NaN")
    if isinstance(is_inside, TensorHandle):  # Triton 3.6 gives the bare array
        is_inside = is_inside.data
    return TensorHandle(np.where(is_inside, block.data, np.uint16(BFLOAT16_NAN)), tl.bfloat16)
