"""Finds the loads that gave a tensor's poison, and so may have come before any store."""

import numpy as np

from specrun.backends.trace_results import PoisonLoads, Trace
from specrun.backends.triton.extents import Extent
from specrun.backends.triton.trace.conflicts import BATCH, Cells
from specrun.backends.triton.trace.records import Array, Op, SiteTable

MOST_LOADS = 2**20  # that are kept of one line
_PRIMES = (0x1000_0000_01B3, 0x2545_F491_4F6C_DD1D, 0x1405_7B7E_F767_814F)


def note_loads(trace: Trace, extent: Extent, records: Array, sites: SiteTable) -> None:
    is_load = (sites.of(records, "op") == Op.LOAD) & (sites.of(records, "size") >= extent.itemsize)
    if not is_load.any():
        return
    poison = np.uint64((extent.poison or 0) % 2 ** (8 * extent.itemsize))
    rows = np.flatnonzero(is_load & _may_hold(records, sites, poison.astype(f"u{extent.itemsize}")))
    for start in range(0, len(rows), BATCH):
        cells = Cells.cut(records[rows[start : start + BATCH]], sites, extent.itemsize).records
        offsets, values = (cells["address"] - extent.address) // extent.itemsize, cells["low"]
        if (has_none := ~sites.of(cells, "has_value")).any():
            values[has_none] = _as_it_is_now(extent, offsets[has_none])
        is_poison = values == poison
        for number in np.unique(cells["site"][is_poison]):
            chosen = is_poison & (cells["site"] == number)
            site = sites.all[number]
            marks = _marks(cells[chosen], offsets[chosen], trace.launches)
            _add(trace, (extent.name, site.file, site.line), PoisonLoads(extent.geometry, offsets[chosen], marks))


def _may_hold(records: Array, sites: SiteTable, element: Array) -> Array:
    """Most records hold no poison, and cutting them all into elements would take most of the analysis's time."""
    found = ~sites.of(records, "has_value")
    for word in ("low", "high"):
        elements = np.ascontiguousarray(records[word]).view(element.dtype)
        found[np.flatnonzero(elements == element) // (8 // element.itemsize)] = True
    return found


def _as_it_is_now(extent: Extent, offsets: Array) -> Array:
    """For a load whose value the recorder cannot see: what still holds the poison held it then."""
    import torch

    from specrun.tensors.convert import bits_of

    flat = bits_of(extent.block.tensor.detach().as_strided((extent.geometry.span,), (1,), 0))
    chosen = torch.from_numpy(offsets.clip(max=extent.geometry.span - 1)).to(flat.device)
    return flat[chosen].cpu().numpy().view(f"u{extent.itemsize}")


def _marks(cells: Array, offsets: Array, launch: int) -> Array:
    marks = offsets
    for prime, column in zip(_PRIMES, (cells["program"], cells["moment"], launch), strict=True):
        marks = marks * prime + column
    return marks


def _add(trace: Trace, line: tuple[str, str, int], loads: PoisonLoads) -> None:
    known = trace.poison_loads.setdefault(line, loads)
    if known is not loads and len(known.marks) < MOST_LOADS:
        offsets, marks = np.append(known.offsets, loads.offsets), np.append(known.marks, loads.marks)
        trace.poison_loads[line] = PoisonLoads(known.geometry, offsets, marks)
