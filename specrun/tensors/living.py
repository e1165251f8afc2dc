"""Finds the memory that a bare address leads to, among the tensors that are alive in this process."""

import gc
import math
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch

LEAST_ON_THE_HOST = 2**22  # Python's heap may lie this low, where an integer is more often a size
LEAST_ON_A_GPU = 2**32

# The storages that were found before, each with the dtype and shape of its tensor. A search takes tens of milliseconds.
_found: WeakKeyDictionary[Any, tuple[torch.dtype, tuple[int, ...]]] = WeakKeyDictionary()


def has_plain_memory(tensor: torch.Tensor) -> bool:
    is_wrapper = type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    return not is_wrapper and tensor.layout == torch.strided and not tensor.is_nested and not tensor.is_meta


def address_of(tensor: torch.Tensor) -> int:
    """0 for a tensor without plain memory."""
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
    return tensor.untyped_storage().data_ptr() if is_plain else 0


def whole_storage(storage: Any, dtype: torch.dtype, shape: tuple[int, ...] = ()) -> torch.Tensor:
    """With that shape if it has just as many elements, else flat."""
    count = storage.nbytes() // dtype.itemsize
    flat = torch.empty(0, dtype=dtype, device=storage.device).set_(storage, 0, (count,), (1,))
    return flat.view(shape) if shape and math.prod(shape) == count else flat


def lie_in(storage: Any, addresses: Any) -> Any:
    """For one address, or for each in an array of them."""
    return (addresses >= storage.data_ptr()) & (addresses < storage.data_ptr() + storage.nbytes())


def tensors_at(addresses: np.ndarray) -> list[torch.Tensor]:
    """A tensor for the whole of each storage that holds one of the addresses. A bare address tells of no view."""
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        storages, left = _holding(list(_found), np.unique(addresses))
        if left.size:
            living = _living()
            more, _ = _holding(list(living), left)
            _found.update({storage: living[storage] for storage in more})
            storages += more
        return [whole_storage(storage, *_found[storage]) for storage in storages]


def _holding(storages: list[Any], addresses: np.ndarray) -> tuple[list[Any], np.ndarray]:
    """Also gives the addresses that none holds. Of a storage that is cut from another, the smaller counts."""
    holding = []
    for storage in sorted(storages, key=lambda each: each.nbytes()):
        first, end = np.searchsorted(addresses, [storage.data_ptr(), storage.data_ptr() + storage.nbytes()])
        if first < end:
            holding.append(storage)
            addresses = np.delete(addresses, slice(first, end))
    return holding, addresses


def _living() -> dict[Any, tuple[torch.dtype, tuple[int, ...]]]:
    """Each storage with the dtype and shape of its largest tensor."""
    # Not `isinstance`, which asks each object for its `__class__`, and so wakes lazy modules.
    tensors = [each for each in gc.get_objects() if issubclass(type(each), torch.Tensor)]
    living = {}
    for tensor in sorted(filter(has_plain_memory, tensors), key=torch.Tensor.numel):
        try:
            storage = tensor.untyped_storage()
            storage.data_ptr()
        except RuntimeError:  # as in the wrappers of `vmap` and of functionalisation
            continue
        if not tensor.is_quantized:
            living[storage] = tensor.dtype, tuple(tensor.shape)
    return living


def free_on_the_gpu() -> int:
    """In bytes, with those that torch keeps for its next tensors."""
    return torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
