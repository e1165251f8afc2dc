"""Addresses that a launch is given as integers, as a grouped matrix product is in its tables of pointers.

The tensors that they point to are arguments like any other: each is copied, and in a replay the addresses lead into the
copies. An address that is missed would lead a GPU into the program's own memory. So unless every integer that may be an
address is traced to a tensor, none is.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import torch
import triton

from specrun.backends.kernel_code import text_with_helpers
from specrun.backends.launch import Launch
from specrun.tensors import living, nested
from specrun.tensors.convert import bits_of

MOST_INDICES = 2**20  # of an integer tensor that is copied to the host
_END_OF_ADDRESSES = 2**57

Moves = Mapping[tuple[int, int], int]  # by the start and the end of a range of addresses, the bytes by which it moves


@dataclass
class Tables:
    names: list[str] = field(default_factory=list)  # of the tensors that hold addresses
    targets: dict[str, torch.Tensor] = field(default_factory=dict)  # each named by the first entry that points to it


def tables_of(launch: Launch, tensors: Mapping[str, torch.Tensor]) -> Tables:
    if not _may_forge(launch.function, tuple(tensors)):
        return Tables()
    leaves = (leaf for name, value in launch.arguments.items() for leaf in nested.leaves(name, value))
    queue: list[tuple[str, torch.Tensor | int]] = [(name, each) for name, each in leaves if type(each) is int]
    queue += tensors.items()
    found, least = Tables(), living.LEAST_ON_THE_HOST if launch.is_interpreted else living.LEAST_ON_A_GPU
    for name, holder in queue:
        if (entries := _entries(holder, least)) is None:
            return Tables()
        addresses = entries[(entries >= least) & (entries < _END_OF_ADDRESSES)]
        targets = living.tensors_at(addresses) if addresses.size else []
        if targets and isinstance(holder, torch.Tensor):
            found.names.append(name)
        for target in targets:
            storage = target.untyped_storage()
            addresses = addresses[~living.lie_in(storage, addresses)]
            if all(each.data_ptr() != target.data_ptr() for each in found.targets.values()):
                index = [int(each) for each in np.argwhere(living.lie_in(storage, entries))[0]]
                found.targets[label := f"*{name}{index if entries.ndim else ''}"] = target
                queue.append((label, target))  # it may be a table itself
        if (addresses >= living.LEAST_ON_A_GPU).any():
            return Tables()
    devices = {tensor.device for tensor in found.targets.values()}
    if not launch.is_interpreted and devices - {triton.runtime.driver.active.get_active_torch_device()}:
        return Tables()  # the host or another GPU may be meant to answer there
    return found


@lru_cache(maxsize=256)
def _may_forge(function: Any, tensors: tuple[str, ...]) -> bool:
    """Whether the kernel's text names a type of pointer, or casts to that of a parameter."""
    parameters = "|".join(map(re.escape, tensors))
    pattern = rf"pointer_type|pi32_t|(\.to\(|cast\(.*?)\s*(?<!\w)({parameters})\.d?type\s*[,)]"
    return bool(re.search(pattern, text_with_helpers(function)))


def _entries(holder: torch.Tensor | int, least: int) -> np.ndarray | None:
    """Those that may be addresses. None if there are too many to read."""
    if isinstance(holder, int):
        return np.array(holder if abs(holder) < 2**63 else 0, np.int64)
    if holder.dtype not in (torch.int64, torch.uint64):
        return np.zeros(0, np.int64)
    if holder.numel() <= MOST_INDICES:
        return bits_of(holder).cpu().numpy()
    return np.zeros(0, np.int64) if bits_of(holder).max() < least else None


def moved(address: int, moves: Moves) -> int:
    return address + next((step for (start, end), step in moves.items() if start <= address < end), 0)


def move_entries(table: torch.Tensor, moves: Moves) -> None:
    """In place."""
    before = bits_of(table).cpu().numpy()
    after = before.copy()
    for (start, end), step in moves.items():
        after[(before >= start) & (before < end)] += step
    bits_of(table).copy_(torch.from_numpy(after))


def reverse(moves: Moves) -> Moves:
    return {(start + step, end + step): -step for (start, end), step in moves.items()}
