"""Works out the bytes that a tensor descriptor's access touches, and when a store by one is complete.

A traced kernel records only the coordinates of each access, and the commits and waits that follow it.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from specrun.backends.triton.extents import Extent
from specrun.backends.triton.trace import records as limits
from specrun.backends.triton.trace.ptx.survey import Spot, SpotKind
from specrun.backends.triton.trace.records import ANY_WARP, NEVER, WIDEST, Array, Op, SiteTable, TooLongError

_ITEMSIZES = dict(enumerate((1, 2, 4, 4, 8, 8, 2, 4, 4, 8, 2, 4, 4)))  # by PTX's `elemtype`
_PIECES_AT_ONCE = 2**20
_PIECE_SIZES = (1, 2, 4, 8, 16)
_MOST_UNEVEN = 8  # times as many records as were meant, in one range of addresses


class Descriptor(NamedTuple):
    """The innermost dimension comes first."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes, so the first is the size of an element
    box: tuple[int, ...]

    @property
    def end(self) -> int:
        steps = ((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        return self.address + sum(steps) + self.strides[0]

    @property
    def box_span(self) -> int:
        """Bytes from the start of a box to its end."""
        return self._replace(address=0, shape=self.box).end

    @property
    def piece(self) -> int:
        """The size of its records. A row starts on a multiple of 16 bytes, but may end anywhere."""
        return math.gcd(WIDEST, self.shape[0] * self.strides[0])

    @property
    def pieces(self) -> int:
        return math.prod(self.box) * self.strides[0] // self.piece

    @property
    def may_overlap(self) -> bool:
        """Whether two of its elements may have one address."""
        rows = zip(self.shape, self.strides, self.strides[1:], strict=False)
        return any(size * stride > outer for size, stride, outer in rows)

    def lies_in(self, extents: Sequence[Extent]) -> bool:
        return any(each.address <= self.address and self.end <= each.end for each in extents)


BoxRows = dict[tuple[Descriptor, int], list[int]]  # the rows of each descriptor and site


class Boxes:
    def __init__(self, spots: list[Spot], arguments: list[Any], host_metadata: list[dict[str, Any]]) -> None:
        """Adds to `spots`, since the size of a record is its site's."""
        self._spots, self.has_unknown = spots, False
        self._sized: dict[tuple[int, int], int] = {}  # by the site and the size of its pieces, their site
        for number, spot in enumerate(tuple(spots)):
            for size in _PIECE_SIZES if spot.kind is SpotKind.BOX else ():
                self._sized[number, size] = len(spots)
                spots.append(spot._replace(site=spot.site._replace(size=size)))
        parameters = [number for number, spot in enumerate(spots) if spot.kind is SpotKind.PARAMETER]
        self._from_host = {
            number: _from_host(arguments[spots[number].owner or 0], metadata)
            for number, metadata in zip(parameters, host_metadata, strict=False)
        }

    def expanded(
        self, records: Array, unwatched: list[Extent], clock: str, outputs: Sequence[Extent] = ()
    ) -> Iterator[Array]:
        """Plain records and the pieces of boxes, for one range of addresses after another.

        Loads from an `unwatched` tensor matter only if it is written, and stores to one of the dense `outputs` only if
        they meet another access. `clock` names the field of the moments.
        """
        is_plain = np.array([spot.kind in (SpotKind.ACCESS, SpotKind.COPY) for spot in self._spots])[records["site"]]
        plain, special = records[is_plain], records[~is_plain]
        special = special.take(np.argsort(special["time"]))
        uses = self._uses(special)
        written = plain["address"][SiteTable([spot.site for spot in self._spots]).writes(plain)]
        written = np.append(written, [each.address for each, site in uses if self._spots[site].site.op is not Op.LOAD])
        quiet = [extent for extent in unwatched if not ((written >= extent.address) & (written < extent.end)).any()]
        tiled = {each for each, _ in uses if each.lies_in(outputs) and self._only_tiles(each, uses, special, plain)}
        watched = {
            (descriptor, site): np.array(rows)
            for (descriptor, site), rows in uses.items()
            if not descriptor.lies_in(quiet) and descriptor not in tiled
        }
        completions = self._completions(special if watched else special[:0], clock)
        starts = {key: _starts(key[0], special[rows]) for key, rows in watched.items()}
        for low, high in pairwise(_cuts(starts)):
            parts = [plain[(plain["address"] >= low) & (plain["address"] < high)]]
            for (descriptor, site), rows in watched.items():
                first = starts[descriptor, site]
                near = rows[(first < high) & (first + descriptor.box_span > low)]
                for some in np.array_split(near, 1 + descriptor.pieces * len(near) // _PIECES_AT_ONCE):
                    parts.append(_pieces(descriptor, special[some], completions[some], low, high))
                    parts[-1]["site"] = self._sized[site, descriptor.piece]
                    if sum(map(len, parts)) > len(plain) + _MOST_UNEVEN * limits.MOST_RECORDS:
                        raise TooLongError("its descriptors go over the same few tiles too often")
            yield np.concatenate(parts)

    def _only_tiles(self, descriptor: Descriptor, uses: BoxRows, special: Array, plain: Array) -> bool:
        """Whether all that touches its memory is its own stores, each to another tile of one grid."""
        start, end = descriptor.address, descriptor.end
        near = [(other, site) for other, site in uses if other.address < end and start < other.end]
        if any(other != descriptor or self._spots[site].site.op is Op.LOAD for other, site in near):
            return False
        if descriptor.may_overlap or ((plain["address"] > start - 2 * WIDEST) & (plain["address"] < end)).any():
            return False
        corners = _corners(special[np.concatenate([uses[key] for key in near])])[:, : len(descriptor.box)]
        return not (corners % descriptor.box).any() and len(np.unique(corners, axis=0)) == len(corners)

    def _completions(self, special: Array, clock: str) -> Array:
        """For each row that is a store, the moment of the wait that covers it. Each thread has groups of its own."""
        completions = np.full(len(special), NEVER)
        groups: defaultdict[tuple[int, int], list[list[int]]] = defaultdict(lambda: [[]])  # the last is still open
        for row, (site, program, warp, moment) in enumerate(special[["site", "program", "warp", clock]].tolist()):
            spot, pending = self._spots[site], groups[program, warp]
            if spot.site.is_deferred:
                pending[-1].append(row)
            elif spot.kind is SpotKind.COMMIT:
                pending.append([])
            elif spot.kind is SpotKind.WAIT:
                while len(pending) > 1 + int(spot.instruction.operands[0], 0):
                    completions[pending.pop(0)] = moment
        return completions

    def _uses(self, special: Array) -> BoxRows:
        """The records are in the order of time."""
        uses, rows = defaultdict(list), special[["site", "program", "address", "low"]].tolist()
        fields: defaultdict[tuple[int, int], dict[str, int]] = defaultdict(dict)  # by program and shared address
        known = {(program, at): self._from_host[site] for site, program, at, _ in rows if site in self._from_host}
        for row, (site, program, address, value) in enumerate(rows):
            kind, instruction = self._spots[site].kind, self._spots[site].instruction
            if kind is SpotKind.FIELD:
                dimension = int(instruction.operands[1], 0) if len(instruction.operands) > 2 else ""
                fields[program, address][f"{instruction.words[3]}{dimension}"] = value
            elif kind is SpotKind.PUBLISH:  # the next descriptor may be made in the same place
                known[program, address] = _from_fields(fields.pop((program, value), {}))
            elif kind is SpotKind.BOX and (descriptor := known.get((program, address))):
                uses[descriptor, site].append(row)
            elif kind is SpotKind.BOX:
                self.has_unknown = True
        return uses


def _from_host(argument: Any, metadata: dict[str, Any]) -> Descriptor | None:
    if argument is None or metadata.get("fp4_padded") or len(metadata["block_size"]) != len(argument.shape):
        return None
    strides = [stride * metadata["elem_size"] for stride in argument.strides]
    inner_first = (tuple(map(int, reversed(each))) for each in (argument.shape, strides, metadata["block_size"]))
    return Descriptor(argument.base.data_ptr(), *inner_first)


def _from_fields(given: dict[str, int]) -> Descriptor | None:
    """A descriptor starts as zeros, and Triton 3.9 does not set a field that stays zero, as a vector's rank does."""
    fields = defaultdict(int, given)
    if not (fields["global_address"] and fields["box_dim0"] and fields["elemtype"] in _ITEMSIZES):
        return None
    dimensions = range(fields["rank"] + 1)
    strides = (_ITEMSIZES[fields["elemtype"]], *(fields[f"global_stride{each}"] for each in dimensions[:-1]))
    shape, box = (tuple(fields[f"{name}{each}"] for each in dimensions) for name in ("global_dim", "box_dim"))
    return Descriptor(fields["global_address"], shape, strides, box)


def _corners(boxes: Array) -> Array:
    """A row of five coordinates for each."""
    corners = np.stack([boxes["low"], boxes["high"]], axis=1).view(np.int32)
    return np.column_stack([corners, boxes["began"]]).astype(np.int64)


def _starts(descriptor: Descriptor, boxes: Array) -> Array:
    return descriptor.address + _corners(boxes)[:, : len(descriptor.strides)] @ np.array(descriptor.strides)


def _cuts(starts: dict[tuple[Descriptor, int], Array]) -> list[int]:
    """Addresses between which start about as many pieces as the host takes at once. No record straddles one."""
    addresses = np.concatenate([np.zeros(0, np.int64), *starts.values()])
    pieces = np.repeat([descriptor.pieces for descriptor, _ in starts], [len(each) for each in starts.values()])
    order = np.argsort(addresses)
    rows = 1 + np.flatnonzero(np.diff(pieces[order].cumsum() // limits.MOST_RECORDS))
    return [-(2**63), *np.unique(addresses[order[rows]] // (2 * WIDEST) * (2 * WIDEST)).tolist(), 2**63 - 1]


def _pieces(descriptor: Descriptor, boxes: Array, completions: Array, low: int, high: int) -> Array:
    """Those between two addresses. What lies outside the descriptor's shape is not touched."""
    corners = _corners(boxes)
    rank, step = len(descriptor.shape), descriptor.piece // descriptor.strides[0]
    within = np.indices((descriptor.box[0] // step, *descriptor.box[1:])).reshape(rank, -1)
    within[0] *= step
    offsets, inside = np.zeros((len(boxes), within.shape[1]), np.int64), np.ones((len(boxes), within.shape[1]), bool)
    for dimension in range(rank):
        index = corners[:, dimension, None] + within[dimension]
        offsets += index * descriptor.strides[dimension]
        inside &= (index >= 0) & (index < descriptor.shape[dimension])
    inside &= (descriptor.address + offsets >= low) & (descriptor.address + offsets < high)
    rows = np.nonzero(inside)[0]
    pieces = boxes[rows]
    pieces["high"] = completions[rows]
    pieces["address"], pieces["warp"], pieces["began"] = descriptor.address + offsets[inside], ANY_WARP, pieces["time"]
    return pieces
