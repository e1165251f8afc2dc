"""Reads a long trace a part at a time, so that the analysis needs the same memory whatever its length."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from specrun.backends.triton.trace.records import RECORD, Array, Sites

PART = 2**16  # records; a few megabytes, which stay in the processor's cache
_FEW_RECORDS = 2**15


class SortedOnDevice:
    """Records in the order of their addresses. A slice of them comes to the host as an array."""

    def __init__(self, rows: Any) -> None:
        self._rows = rows[rows[:, 0].argsort(stable=True)]

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, rows: slice) -> Array:
        return _as_records(self._rows[rows])


def sorted_log(written: Any) -> Array | SortedOnDevice:
    """`written` is a tensor with the bytes that a traced kernel wrote. Many records sort far quicker on the GPU."""
    import torch

    rows = written.view(torch.int64).view(len(written) // RECORD.itemsize, RECORD.itemsize // 8)
    return SortedOnDevice(rows) if len(rows) > _FEW_RECORDS else by_address(_as_records(rows))


def by_address(records: Array) -> Array:
    return records.take(np.argsort(records["address"], kind="stable"))


def in_parts(records: Array | SortedOnDevice, sites: Sites) -> Iterator[Array]:
    """`records` are sorted by address. All those that touch one byte come in one part."""
    start, length = 0, PART
    while start + length < len(records):
        part = records[start : start + length]
        reach = np.maximum.accumulate(part["address"] + sites.of(part, "size"))
        cuts = 1 + np.flatnonzero(part["address"][1:] >= reach[:-1])
        if cuts.size:
            yield part[: cuts[-1]]
            start, length = start + int(cuts[-1]), PART
        else:
            length *= 2
    yield records[start:]


def _as_records(rows: Any) -> Array:
    return rows.cpu().numpy().reshape(-1).view(RECORD)
