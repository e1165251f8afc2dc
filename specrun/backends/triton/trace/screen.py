"""State for each address, by which a traced kernel leaves out the records of memory that nobody contests.

The idea. A tensor is cut into cells as wide as its widest access, so each access lies in one. A cell has 64 bits. Every
access sets, with an atomic `or`, the number of its warp in the lower half and the complement in the upper half. A write
also sets the top bit of both. So the halves share a low bit only once two warps have come. A cell with two warps and a
write is contested, and only there can accesses conflict.

Most right launches contest no cell, and leave no record at all. Any other is made again with the cells as they are,
and then records its accesses to the contested ones.

Spare warps load a copy of a small tile and drop it, which would contest every cell of a kernel that works in place. So
if the first run shows such loads, the cells start anew without them.

The invariant: a run in which no contested cell changes, and no load that was left out is used, has recorded every
access that counts to every cell that it contests.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from specrun.backends.triton.extents import Extent
from specrun.backends.triton.trace.records import MOST_WARPS, Array

MOST_PROGRAMS = 2**31 // MOST_WARPS
_CELL_BYTES = 8
_SURELY_FREE = 2**28  # bytes; asking the driver takes longer than a small launch


class Screen(NamedTuple):
    """Of one tensor, as its window holds it. The default lets every access through."""

    origin: int = 0  # where the cell of the address 0 would lie
    shift: int = 0  # from an address to the number of its cell
    passes_loads: bool = False  # all of them, as they may give poison
    use_table: int = 0  # the address of a byte for each site and warp, which is zero if its accesses do not count


class Screens:
    """Of one launch, through all its runs."""

    def __init__(self, widths: dict[Extent, int], free_memory: Callable[[], int], device: Any) -> None:
        """`widths` has the bytes of each tensor's widest access. If their cells do not fit, none is screened."""
        import torch

        self.by_tensor: dict[Extent, Screen] = {}
        self._use_table: Any = None  # on the host, and on the device
        self._runs = 0  # since the cells were empty
        counts = {each: (each.end - 1) // width - each.address // width + 1 for each, width in widths.items()}
        size = _CELL_BYTES * sum(counts.values())
        if not size or (size > _SURELY_FREE and size > free_memory() // 2):
            return
        self._cells = torch.zeros(size, dtype=torch.uint8, device=device)
        start = self._cells.data_ptr()
        for extent, width in widths.items():
            self.by_tensor[extent] = Screen(start - _CELL_BYTES * (extent.address // width), width.bit_length() - 1)
            start += _CELL_BYTES * counts[extent]

    def accept(self, has_changed: bool, use_table: Callable[[], Array]) -> bool:
        """Whether the latest run has recorded all that matters. If not, the screens are made ready for the next."""
        self._runs += 1
        if not self.by_tensor:
            return True
        if self._use_table is not None and (use_table() & ~self._use_table[0]).any():
            self.remove()
            return False
        if has_changed and self._runs > 1:  # its addresses follow the schedule, so they might never settle
            self.remove()
        elif has_changed and self._use_table is None and not (table := use_table()).all():
            self._leave_out_unused(table)
        return not has_changed

    def remove(self) -> None:
        self.by_tensor = {}

    def _leave_out_unused(self, table: Array) -> None:
        self._use_table = table, self._cells.new_tensor(table[:, :MOST_WARPS].copy())
        address = self._use_table[1].data_ptr()
        self.by_tensor = {extent: screen._replace(use_table=address) for extent, screen in self.by_tensor.items()}
        self._cells.zero_()
        self._runs = 0
