"""What a run's launches tell of the sizes that matter to its kernels."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from specrun.model.sizes import Workload


@dataclass
class Tally:
    blocks: set[int] = field(default_factory=set)
    constants: set[int] = field(default_factory=set)
    grids: set[int] = field(default_factory=set)
    paths: set[str] = field(default_factory=set)
    accesses: int = 0

    def add_launch(self, kernel: str, constexprs: Mapping[str, object], grid: Iterable[int]) -> None:
        lengths = list(map(int, grid))
        flags = {name: value for name, value in constexprs.items() if isinstance(value, bool | str)}
        self.blocks.update(whole_numbers(constexprs.values()))
        self.grids.update(whole_numbers(lengths))
        self.paths.add(f"{kernel} {flags} {[length > 1 for length in lengths]}")

    def workload(self, shapes: Iterable[tuple[int, ...]]) -> Workload:
        blocks, constants, grids = map(frozenset, (self.blocks, self.constants, self.grids))
        return Workload(blocks, constants, grids, frozenset(self.paths), self.accesses, sum(map(math.prod, shapes)))


tallies: list[Tally] = []  # global, because backward passes run in other threads


@contextmanager
def counting(tally: Tally) -> Iterator[None]:
    tallies.append(tally)
    try:
        yield
    finally:
        tallies.pop()


def whole_numbers(values: Iterable[object]) -> Iterator[int]:
    """Those above 1, from within tuples too."""
    for value in values:
        if isinstance(value, tuple | list):
            yield from whole_numbers(value)
        elif isinstance(value, int) and value > 1:
            yield value
