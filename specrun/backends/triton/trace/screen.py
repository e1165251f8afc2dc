"""State for each address, by which a traced kernel leaves out the records of memory that nobody contests.

The idea. A tensor is cut into cells as wide as its widest access, so each access lies in one. A cell has 64 bits. Every
access sets, with an atomic `or`, the number of its warp in the lower half and the complement in the upper half. A write
also sets the top bit of both. So the halves share a low bit only once two warps have come. A cell with two warps and a
write is contested, and only there can accesses conflict.

An access is recorded if its cell is contested by then. Most right launches leave no record at all. Otherwise the
earliest accesses to a contested cell are missing, and the launch is made again with the cells as they are.

The invariant: a run in which no contested cell changes has recorded every access to every cell that it contests.
"""

from typing import Any, NamedTuple

from specrun.backends.triton.extents import Extent
from specrun.backends.triton.trace.ptx.rewriting import MOST_WARPS

MOST_PROGRAMS = 2**31 // MOST_WARPS
CELL_BYTES = 8


class Screen(NamedTuple):
    """Of one tensor, as its window holds it. The default lets every access through."""

    origin: int = 0  # where the cell of the address 0 would lie
    shift: int = 0  # from an address to the number of its cell
    passes_loads: bool = False  # all of them, as they may give poison


def cells_of(extent: Extent, width: int) -> int:
    return (extent.end - 1) // width - extent.address // width + 1


def screens_for(widths: dict[Extent, int]) -> tuple[dict[Extent, Screen], Any]:
    """`widths` has the bytes of each tensor's widest access. Also gives the memory of the cells, to be kept alive."""
    import torch

    count, device = sum(cells_of(*each) for each in widths.items()), next(iter(widths)).memory().device
    memory = torch.zeros(count * CELL_BYTES, dtype=torch.uint8, device=device)
    screens, start = {}, memory.data_ptr()
    for extent, width in widths.items():
        screens[extent] = Screen(start - CELL_BYTES * (extent.address // width), width.bit_length() - 1)
        start += CELL_BYTES * cells_of(extent, width)
    return screens, memory
