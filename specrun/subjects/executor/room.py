"""Refuses tensors that no free memory could make room for, before they are allocated."""

import os

import torch

from specrun.model.case import Role
from specrun.model.location import Location
from specrun.model.signals import SpecError
from specrun.model.target import Mode
from specrun.subjects.context import Context
from specrun.tensors.convert import name_of
from specrun.tensors.operand import Operand

SURELY_FITS = 2**30  # bytes


class Room:
    """For the tensors of one run."""

    def __init__(self, context: Context, *, is_upcast: bool) -> None:
        self._context, self._is_upcast, self._needed = context, is_upcast, 0

    def take(self, tensor: Operand, name: str, at: Location) -> None:
        # Gaps do not count: a case in the layout `far` is skipped where memory is short.
        count = min(tensor.geometry.count, tensor.geometry.span)
        size, on_gpu = count * tensor.dtype.itemsize, self._context.runs_on.mode is Mode.GPU
        # The code under test gets a copy, and a rerun another.
        self._needed += 2 * size + (8 * count if self._is_upcast and tensor.role is not Role.SCRATCH else 0)
        if self._needed <= SURELY_FITS:
            return
        memory = torch.cuda.get_device_properties(self._context.gpu).total_memory if on_gpu else _host_memory()
        what = f"{name}: shape {list(tensor.geometry.shape)} of {name_of(tensor.dtype)}"
        has = f"{'the GPU' if on_gpu else 'this machine'} has {_in_gib(memory)}"
        if size > memory:
            raise SpecError(f"{what} needs {_in_gib(size)}, and {has}", at)
        if self._needed > memory and self._context.runs_on.mode is not Mode.COMPILE:
            copies = "their copies and a reference in 64 bits" if self._is_upcast else "their copies"
            raise SpecError(f"{what}: with {copies} the tensors need at least {_in_gib(self._needed)}, and {has}", at)


def _host_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _in_gib(size: int) -> str:
    return f"{round(size / 2**30):,} GiB"
