"""A grid for the recorded launches. Of a tuned kernel it must hold under every config, so a formula is looked for."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain, combinations, islice
from typing import Any

from specrun.tools.record.seen import SeenKernel, SeenLaunch
from specrun.tools.record.table import Column, Table, is_constant
from specrun.tools.scaffold import quoted
from specrun.tools.scaffold.entry import listed

Factor = tuple[str, str | None]  # a size, and the block that it is cut into
_MOST_FORMULAS = 5000


def grid_text(launches: Sequence[SeenLaunch], kernel: SeenKernel, numbers: dict[str, Column], table: Table) -> str:
    """As YAML. `numbers`: the whole numbers that the entry's expressions see."""
    rank = max(len(grid) for launch in launches for _, grid in launch.grids)
    configs = [config for launch in launches for config, _ in launch.grids]
    tuned = [name for name in configs[0] if all(type(each.get(name)) is int and each[name] > 0 for each in configs)]
    fitted = [_fit(launches, axis, _formulas(kernel, numbers, tuned), numbers) for axis in range(rank)]
    if None in fitted:
        return quoted(table.expression("grid", [_lookup(launch) for launch in launches]))
    counts = [_count(axis, *fit, tuned, numbers, table) for axis, fit in enumerate(filter(None, fitted))]
    if any("meta[" in count for count in counts):
        return quoted(f"lambda meta: ({', '.join(counts)}{',' if rank == 1 else ''})")
    return listed(counts)


def _formulas(kernel: SeenKernel, numbers: dict[str, Column], tuned: list[str]) -> Iterator[tuple[Factor, ...]]:
    """Products of blocks, the likeliest first."""
    sizes = [name for name in numbers if name not in kernel.strides]
    read: list[Factor] = [(size, block) for size, block in kernel.blocks if size in sizes and block in (*sizes, *tuned)]
    guessed: list[Factor] = [*((size, block) for size in sizes for block in tuned), *((name, None) for name in tuned)]
    factors = list(dict.fromkeys([*read, *guessed]))
    return islice(chain.from_iterable(combinations(factors, count) for count in range(4)), _MOST_FORMULAS)


def _fit(
    launches: Sequence[SeenLaunch], axis: int, formulas: Iterator[tuple[Factor, ...]], numbers: dict[str, Column]
) -> tuple[tuple[Factor, ...], Column] | None:
    """A formula, and what it is multiplied by in each launch: at best 1, or a number that the entry has already."""
    fits = [(formula, rest) for formula in formulas if (rest := _rest(launches, axis, formula, numbers))]
    plain = (fit for fit in fits if set(fit[1]) == {"1"} or (not fit[0] and fit[1] in numbers.values()))
    return next(plain, next((fit for fit in fits if fit[1] in numbers.values()), next(iter(fits), None)))


def _rest(
    launches: Sequence[SeenLaunch], axis: int, formula: tuple[Factor, ...], numbers: dict[str, Column]
) -> Column | None:
    rests = []
    for row, launch in enumerate(launches):
        found = set()
        for config, grid in launch.grids:
            values = {name: config.get(name) or int(numbers[name][row]) for each in formula for name in each if name}
            if any(values[block] < 1 for _, block in formula if block):
                return None
            product = math.prod(-(-values[size] // values[block]) if block else values[size] for size, block in formula)
            wanted = (*grid, 1, 1)[axis]
            rest = wanted // product if product else 1
            found.add(rest if rest * product == wanted and rest >= 0 else None)
        if len(found) > 1 or None in found:
            return None
        rests.append(str(found.pop()))
    return tuple(rests)


def _count(
    axis: int, formula: tuple[Factor, ...], rest: Column, tuned: list[str], numbers: dict[str, Column], table: Table
) -> str:
    def term(name: str) -> str:
        return f"meta['{name}']" if name in tuned else name

    factors = [f"triton.cdiv({size}, {term(block)})" if block else term(size) for size, block in formula]
    if set(rest) != {"1"}:
        named = next((name for name, column in numbers.items() if column == rest), None)
        factors.insert(0, named or (rest[0] if is_constant(rest) else table.add(f"grid{axis}", rest, in_ids=False)))
    return " * ".join(factors) or "1"


def _lookup(launch: SeenLaunch) -> str:
    """The grid of each config, one by one."""
    names = list(
        dict.fromkeys(name for config, _ in launch.grids for name, value in config.items() if value is not None)
    )
    grids: dict[Any, Any] = {tuple(config.get(name) for name in names): grid for config, grid in launch.grids}
    return f"lambda meta: {grids!a}[tuple(map(meta.get, {names}))]"
