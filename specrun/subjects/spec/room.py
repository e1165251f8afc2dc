"""Refuses a tensor that no free memory could make room for, before anything is allocated."""

import os

from specrun.model.location import Location
from specrun.model.signals import SpecError
from specrun.tensors.operand import Operand

SURELY_FITS = 2**30  # bytes


def require_room(tensor: Operand, at: Location, *, on_gpu: bool) -> None:
    # Gaps do not count: a case in the layout `far` is skipped where memory is short.
    size = min(tensor.geometry.count, tensor.geometry.span) * tensor.dtype.itemsize
    if size > SURELY_FITS and size > (memory := _gpu_memory() if on_gpu else _host_memory()):
        what = f"shape {list(tensor.geometry.shape)} of {str(tensor.dtype).removeprefix('torch.')}"
        room = f"{'the GPU' if on_gpu else 'this machine'} has {_in_gib(memory)}"
        raise SpecError(f"tensors.{tensor.name}: {what} needs {_in_gib(size)}, and {room}", at)


def _host_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _gpu_memory() -> int:
    import torch

    return int(torch.cuda.get_device_properties(0).total_memory)


def _in_gib(size: int) -> str:
    return f"{round(size / 2**30):,} GiB"
