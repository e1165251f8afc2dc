"""Which sizes within the ranges of `vary` are worth a run, given what the kernels were seen to launch.

Each kind of size has a purpose:

- Both ends of a range show that its limits hold.
- One below, at and one above each block, and two and three times the largest, make masks full and partial, and make
  loops run never, once and several times.
- 1, 2, 3, 16 and 48 reach the binaries that Triton compiles for 1 and for multiples of 16, and the general one.
- One above the highest power of two gives a partial block to code that only long inputs reach.
- Sizes next to the kernel's constants cross its thresholds. Those next to a grid's length times a block give a program
  of a capped grid a second block.
- Points in which all sizes move at once give every grid axis several programs.
"""

import random
from collections.abc import Iterable, Iterator
from itertools import combinations, islice

from specrun.conditions.domain import Domain, Point, moved
from specrun.model.sizes import Range, Workload
from specrun.search.plain import SPECIALISED, at_edges, at_thresholds, literal_blocks, wrapping_around

COMMON_BLOCKS = (32, 128, 1024)  # where a backend cannot tell
FEW_SIZES = 16  # of a range that has no more, all are tried


def blocks_of(seen: Workload) -> list[int]:
    """The largest first."""
    return sorted(seen.blocks or literal_blocks(seen.constants) or COMMON_BLOCKS, reverse=True)


def one_at_a_time(domain: Domain, seen: Workload, chance: random.Random, most: int) -> Iterator[Point]:
    """For each range, points in which the other sizes stay as listed if the conditions let them."""
    for index, each in enumerate(domain.ranges):
        needed = _points(domain, index, _needed_sizes(each, blocks_of(seen)))
        further = _points(domain, index, _further_sizes(each, seen, chance))
        yield from needed
        yield from islice((point for point in further if point not in needed), most)


def edges_of(domain: Domain, blocks: Iterable[int]) -> Iterator[Point]:
    for index in range(len(domain.ranges)):
        yield from _points(domain, index, [size for block in blocks for size in (block + 1, 2 * block + 1, block)])


def _points(domain: Domain, index: int, sizes: Iterable[int]) -> list[Point]:
    each = domain.ranges[index]
    wanted = (moved(domain.listed, index, size) for size in dict.fromkeys(sizes) if each.low <= size <= each.high)
    return list(dict.fromkeys(point for start in wanted for point in domain.around(start, index)))


def _needed_sizes(each: Range, blocks: list[int]) -> Iterator[int]:
    if (each.high - each.low) // each.step < FEW_SIZES:
        yield from range(each.low, each.high + 1, each.step)
        return
    yield from (each.low, each.high, 1, 2, 3, SPECIALISED, 3 * SPECIALISED)
    yield from at_edges(blocks)
    for block in [size for size in blocks if 2 * size < each.high][:1]:
        yield from (2 * block, 2 * block + 1, 3 * block)
    yield (1 << (each.high - 1).bit_length() - 1) + 1


def _further_sizes(each: Range, seen: Workload, chance: random.Random) -> Iterator[int]:
    """The likeliest first."""
    blocks = blocks_of(seen)
    yield chance.randint(each.low, each.high)
    yield round((each.low + 1) * (each.high / (each.low + 1)) ** chance.random())  # each magnitude is as likely
    yield from at_thresholds(seen.constants - seen.blocks)
    yield from wrapping_around(seen.grids, blocks[:2])
    # Where a group of blocks ends.
    yield from (first * second + 1 for first, second in combinations(blocks, 2))
    # Code around a kernel tends to change its ways at powers of two.
    for offset in (1, 0, -1):
        yield from (2**power + offset for power in range(each.high.bit_length(), 1, -1))
    yield from (count * block + offset for count in (3, 4, 5) for block in blocks for offset in (1, 0))


def several_programs(domain: Domain, seen: Workload, remainder: int) -> Point:
    """Every size spans several blocks, and each another number of them, so that no two grid axes can be confused."""
    sizes = []
    for index, each in enumerate(domain.ranges):
        fitting = [(2 + index) * block + remainder for block in blocks_of(seen)]
        sizes.append(next((size for size in fitting if size <= each.high), each.high - index))
    return _valid(domain, sizes)


def together(domain: Domain, seen: Workload, chance: random.Random, mixes: int) -> Iterator[Point]:
    """Points in which all sizes move at once."""
    if len(domain.ranges) < 2:
        return
    yield _valid(domain, [each.low for each in domain.ranges])
    yield several_programs(domain, seen, remainder=0)
    lowest_high = min(each.high for each in domain.ranges)
    square = next((2 * block for block in blocks_of(seen) if 2 * block <= lowest_high), lowest_high)
    yield _valid(domain, [square] * len(domain.ranges))
    edges = [1, 2, 3, *(size for block in blocks_of(seen) for size in (block - 1, block, block + 1, 2 * block + 1))]
    choices = [
        [size for size in edges if each.low <= size <= each.high] + [min(each.high, each.low + 4 * each.step)]
        for each in domain.ranges
    ]
    for _ in range(mixes):
        yield _valid(domain, [chance.choice(sizes) for sizes in choices])


def _valid(domain: Domain, sizes: list[int]) -> Point:
    """As near to these sizes as the conditions allow."""
    if domain.allows(tuple(sizes)):
        return tuple(sizes)
    point = domain.listed
    for index, size in enumerate(sizes):
        point = [point, *domain.around(moved(point, index, size), index)][-1]
    return point
