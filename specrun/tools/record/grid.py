"""The grid of a recorded entry, as a formula where one fits."""

import math
from collections.abc import Sequence
from itertools import chain, combinations, islice
from typing import Any

from specrun.tools.record.seen import SeenKernel, SeenLaunch
from specrun.tools.record.table import Column, LaunchTable, is_constant
from specrun.tools.scaffold.entry import grid_of

Factor = tuple[str, str | None]  # a size, and the block that it is cut into
_MOST_FORMULAS = 5000


def recorded_grid(
    launches: Sequence[SeenLaunch], kernel: SeenKernel, numbers: dict[str, Column], table: LaunchTable
) -> object:
    """Of a tuned kernel it must hold under every config, so a formula is looked for.

    `numbers` are the whole numbers that the entry's expressions see.
    """
    rank = max(len(grid) for launch in launches for _, grid in launch.grids)
    configs = [config for launch in launches for config, _ in launch.grids]
    tuned = [name for name in configs[0] if all(type(each.get(name)) is int and each[name] > 0 for each in configs)]
    fitted = [_fit(launches, axis, kernel, numbers, tuned) for axis in range(rank)]
    if None in fitted:
        return table.expression("grid", [_lookup(launch) for launch in launches])
    counts = [_count(axis, *fit, tuned, numbers, table) for axis, fit in enumerate(filter(None, fitted))]
    return grid_of(counts)


def _fit(
    launches: Sequence[SeenLaunch], axis: int, kernel: SeenKernel, numbers: dict[str, Column], tuned: list[str]
) -> tuple[tuple[Factor, ...], Column] | None:
    """A product of blocks, and what it is multiplied by in each launch: at best 1, or a number that the entry has."""
    sizes = [name for name in numbers if name not in kernel.strides]
    counted = dict.fromkeys(kernel.counted.get(axis, []))
    read = tuple((size, block) for size, block in counted if size in sizes and block in (None, *sizes, *tuned))
    if read and (rest := _rest(launches, axis, read, numbers)):  # what the source says goes before any guess
        return read, rest
    guessed: list[Factor] = [*((size, block) for size in sizes for block in tuned), *((name, None) for name in tuned)]
    factors = list(dict.fromkeys([*read, *guessed]))
    formulas = islice(chain.from_iterable(combinations(factors, count) for count in range(4)), _MOST_FORMULAS)
    fits = [(formula, rest) for formula in formulas if (rest := _rest(launches, axis, formula, numbers))]
    plain = (fit for fit in fits if set(fit[1]) == {1} or (not fit[0] and fit[1] in numbers.values()))
    return next(plain, next((fit for fit in fits if fit[1] in numbers.values()), next(iter(fits), None)))


def _rest(
    launches: Sequence[SeenLaunch], axis: int, formula: tuple[Factor, ...], numbers: dict[str, Column]
) -> Column | None:
    rests = []
    for row, launch in enumerate(launches):
        found = set()
        for config, grid in launch.grids:
            values = {name: config.get(name) or numbers[name][row] for each in formula for name in each if name}
            if any(values[block] < 1 for _, block in formula if block):
                return None
            product = math.prod(-(-values[size] // values[block]) if block else values[size] for size, block in formula)
            wanted = (*grid, 1, 1)[axis]
            rest = wanted // product if product else 1
            found.add(rest if rest * product == wanted and rest >= 0 else None)
        if len(found) > 1 or None in found:
            return None
        rests.append(found.pop())
    return tuple(rests)


def _count(
    axis: int,
    formula: tuple[Factor, ...],
    rest: Column,
    tuned: list[str],
    numbers: dict[str, Column],
    table: LaunchTable,
) -> str:
    def term(name: str) -> str:
        return f"meta['{name}']" if name in tuned else name

    factors = [f"triton.cdiv({size}, {term(block)})" if block else term(size) for size, block in formula]
    if not is_constant(rest):  # only then is it no coincidence that another number equals it
        named = next((name for name, column in numbers.items() if column == rest), None)
        factors.insert(0, named or table.add(f"grid{axis}", rest, in_ids=False))
    elif rest[0] != 1:
        factors.insert(0, str(rest[0]))
    return " * ".join(factors) or "1"


def _lookup(launch: SeenLaunch) -> str:
    """The grid of each config, one by one."""
    names = list(
        dict.fromkeys(name for config, _ in launch.grids for name, value in config.items() if value is not None)
    )
    grids: dict[Any, Any] = {tuple(config.get(name) for name in names): grid for config, grid in launch.grids}
    return f"lambda meta: {grids!a}[tuple(map(meta.get, {names}))]"
