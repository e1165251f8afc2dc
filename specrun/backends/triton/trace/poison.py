"""Finds the loads that gave a tensor's poison, and so may have come before any store."""

import numpy as np

from specrun.backends.trace_results import PoisonLoads, Trace
from specrun.backends.triton.extents import Extent
from specrun.backends.triton.trace.conflicts import BATCH
from specrun.backends.triton.trace.records import Array, Op, SiteTable

MOST_LOADS = 2**20  # that are kept of one line
_PRIMES = (0x1000_0000_01B3, 0x2545_F491_4F6C_DD1D, 0x1405_7B7E_F767_814F)


def note_loads(trace: Trace, extent: Extent, records: Array, sites: SiteTable) -> None:
    is_load = (sites.of(records, "op") == Op.LOAD) & (sites.of(records, "size") >= extent.itemsize)
    if not is_load.any():
        return
    poison = np.array((extent.poison or 0) % 2 ** (8 * extent.itemsize), f"u{extent.itemsize}")
    rows = np.flatnonzero(is_load & _may_hold(records, sites, poison))
    lines = [(extent.name, site.file, site.line) for site in sites.all]
    for start in range(0, len(rows), BATCH):
        loads = records.take(rows[start : start + BATCH])
        row, offsets = _poisoned_elements(extent, loads, sites, poison)
        marks = _marks(offsets, loads["program"][row], loads["moment"][row], trace.launches)
        site_numbers = loads["site"][row]
        # One line of the kernel may be hundreds of sites.
        for line in dict.fromkeys(lines[number] for number in np.flatnonzero(np.bincount(site_numbers))):
            chosen = np.array([each == line for each in lines])[site_numbers]
            _add(trace, line, PoisonLoads(extent.geometry, offsets[chosen], marks[chosen]))


def _poisoned_elements(extent: Extent, loads: Array, sites: SiteTable, poison: Array) -> tuple[Array, Array]:
    """For each element that gave the poison, the row of its load and its offset in the tensor."""
    counts, has_value = sites.of(loads, "size") // extent.itemsize, sites.of(loads, "has_value")
    columns = np.arange(counts.max())
    offsets = ((loads["address"] - extent.address) // extent.itemsize)[:, None] + columns
    values = np.zeros(offsets.shape, poison.dtype)
    recorded = _elements_of(loads, poison.dtype)[:, : len(columns)]
    values[:, : recorded.shape[1]] = recorded
    if not has_value.all():
        values[~has_value] = _as_it_is_now(extent, offsets[~has_value])
    is_poison = (values == poison) & (columns < counts[:, None])
    return np.nonzero(is_poison)[0], offsets[is_poison]


def _elements_of(records: Array, dtype: np.dtype) -> Array:
    """Their values, as a row of elements for each."""
    return np.stack([records["low"], records["high"]], axis=1).view(dtype)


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


def _marks(offsets: Array, programs: Array, moments: Array, launch: int) -> Array:
    marks = offsets
    for prime, column in zip(_PRIMES, (programs, moments, launch), strict=True):
        marks = marks * prime + column
    return marks


def _add(trace: Trace, line: tuple[str, str, int], loads: PoisonLoads) -> None:
    known = trace.poison_loads.setdefault(line, loads)
    if known is not loads and len(known.marks) < MOST_LOADS:
        offsets, marks = np.append(known.offsets, loads.offsets), np.append(known.marks, loads.marks)
        trace.poison_loads[line] = PoisonLoads(known.geometry, offsets, marks)
