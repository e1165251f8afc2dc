"""Which neighbours of a parameter set to try, and in which order. It depends on the seed, and never on time."""

import math
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, pairwise, zip_longest
from typing import Any, NamedTuple

from specrun.model.sizes import Workload
from specrun.parametrised.parameters import Values
from specrun.parametrised.runs import ListedSet
from specrun.parametrised.ties import BLOCKS, ParameterTies, is_lengths, sequence_of, words_of
from specrun.search.neighbours import ANY_CASE, MOST_GROWTH
from specrun.search.plain import dtypes_near, floats_near, integers_near, sizes_near

# A parameter with one of these words in its name is left as it is.
_OF_THE_VERDICT = {"tol", "atol", "rtol", "tolerance", "ulp", "ulps", "seed", "expected", "expect", "want", "golden"}
_CHOICES = {"mode", "kind", "type", "variant", "version", "case", "axis", "axes", "bits", "warps", "stages", "ctas"}
_OF_THE_MACHINE = {"device", "gpu", "gpus", "world"}
_OF_CHANCE = {"dropout", "drop", "p", "prob"}  # the kernel and the reference draw other numbers
_INDICES = {"ids", "idx", "index", "indices", "perm", "order", "strides", "dims", "table"}  # as names of lists
_MOST_ITEMS = 6  # of a list, that are changed
FIRST_ROUNDS = 3  # of single moves, before any are combined
_MOST_COMBINED = 300
_MOST_ORDERED = 32


class Nearby(NamedTuple):
    moves: Values
    changes: Values  # the moves, and what follows from them


class Neighbourhood:
    """Of one parameter set. A move gives one parameter another value, and a neighbour is one or more moves."""

    def __init__(
        self, own: Values, listed: Sequence[ListedSet], workload: Workload, seed: str, is_interpreted: bool = False
    ) -> None:
        self._own, self._listed, self._workload, self._random = own, listed, workload, random.Random(seed)
        self._unfit_dtypes = ["bfloat16"] if is_interpreted else []  # Triton's interpreter cannot compute in it
        self.ties = ParameterTies(own, [each.values for each in listed], listed[0].stated if listed else ())
        self._sizes = [name for name in own if type(own[name]) is int and own[name] > 0 and not self._is_fixed(name)]
        near = {name: self._allowed(name) for name in own if not self._is_fixed(name)}
        self.near = {name: values for name, values in near.items() if values}
        self._known = {frozenset(each.values.items()) for each in listed}

    @cached_property
    def neighbours(self) -> list[Nearby]:
        return list(self._distinct())

    def changes(self, moves: Values) -> dict[str, Any] | None:
        """With the parameters that follow the moves. None for what makes no sense, or is a test already."""
        changes = self.ties.completed(moves)
        if not changes or frozenset({**self._own, **changes}.items()) in self._known:
            return None
        return None if len(moves) > 1 and self.ties.outgrows_a_block(changes) else changes

    def nearer(self, moves: Values) -> Iterator[Values]:
        """Neighbours that differ less from the listed set."""
        if len(moves) > 1:
            yield from ({name: moves[name] for name in moves if name != undone} for undone in moves)
        for name, value in moves.items():
            if name in self._sizes and not words_of(name) & BLOCKS:
                own = self._own[name]
                between = [each for each in self.near[name] if min(own, value) < each < max(own, value)]
                yield from ({**moves, name: each} for each in sorted(between, key=lambda each: abs(each - own))[:3])

    def _distinct(self) -> Iterator[Nearby]:
        seen = set()
        for moves in self._in_order():
            if (changes := self.changes(moves)) and (key := tuple(changes.items())) not in seen:
                seen.add(key)
                yield Nearby(moves, changes)

    def _in_order(self) -> Iterator[Values]:
        """The likeliest value of each parameter, then the next. Later, every third neighbour combines moves."""
        columns = [[{name: value} for value in values] for name, values in self.near.items()]
        rounds = [[move for move in row if move] for row in zip_longest(*columns)]
        for moves in rounds:
            self._random.shuffle(moves)
            moves.sort(key=lambda move: type(*move.values()) not in (int, tuple))
        yield from (move for moves in rounds[:FIRST_ROUNDS] for move in moves)
        later = [move for moves in rounds[FIRST_ROUNDS:] for move in moves]
        for three in zip_longest(self._combined(), later[::2], later[1::2]):
            yield from filter(None, three)

    def _combined(self) -> Iterator[Values]:
        # Most tolerances are written for the listed dtype, so with another one the test would fail whatever else moves.
        movable = [name for name in self.near if type(self._own[name]) is not str]
        if len(movable) < 2:
            return
        yield {name: self._own[name] + 1 for name in self._sizes if self._own[name] + 1 in self.near.get(name, ())}
        for number in range(_MOST_COMBINED):
            names = self._random.sample(movable, 3 if number % 4 == 3 and len(movable) > 2 else 2)
            moves = {name: self._random.choice(self.near[name][: 3 + number // 10]) for name in names}
            if volume({**self._own, **moves}) <= min(self._largest_volume(), MOST_GROWTH * volume(self._own)):
                yield moves

    def _largest_volume(self) -> int:
        return max(ANY_CASE, 3 * volume(self._own))

    def _is_fixed(self, name: str) -> bool:
        words, sequence = words_of(name), sequence_of(name)
        if words & (_OF_THE_VERDICT | _OF_THE_MACHINE) or name in self.ties.derived:
            return True
        if type(self._own[name]) is float:
            return bool(words & _OF_CHANCE)
        if type(self._own[name]) is not int:
            return type(self._own[name]) is tuple and bool(words & _INDICES)
        if sequence is None:
            return bool(words & _CHOICES) or {0, 1} <= set(self._values_of(name)) <= {-1, 0, 1, 2, 3}
        items = [other for other in self._own if sequence_of(other) == sequence and type(self._own[other]) is int]
        if name not in (*items[: _MOST_ITEMS // 2], *items[-_MOST_ITEMS // 2 :]) or words & (_INDICES | _CHOICES):
            return True
        return not is_lengths(sequence) and any(self._own[item] <= 0 for item in items)

    def _values_of(self, name: str, only_those_that_run: bool = False) -> list[Any]:
        return [each.values.get(name) for each in self._listed if not (each.is_marked and only_those_that_run)]

    def _allowed(self, name: str) -> list[Any]:
        value, listed = self._own[name], self._values_of(name)
        if type(value) is bool:  # where both are listed, the author has said with what each goes
            return [each for each in [not value] if each not in listed]
        if type(value) is str:
            return [str(dtype) for dtype in dtypes_near(value) if str(dtype) not in (*listed, *self._unfit_dtypes)]
        running = self._values_of(name, only_those_that_run=True)
        return [each for each in self._near(name, value) if each in running or each not in listed]

    def _near(self, name: str, value: object) -> Sequence[Any]:
        if type(value) is float:
            near = floats_near(value) if math.isfinite(value) else []
            return [each for each in near if each <= 1 or value > 1]  # it may be a share
        if type(value) is tuple:
            return _offsets_near(value, self._workload)
        if type(value) is not int or value < 0:  # a dimension counted from the end, or a mark for "none"
            return []
        if value == 0:
            return [] if words_of(name) & {"dim"} else integers_near(0)[:3]
        if words_of(name) & BLOCKS and value.bit_count() == 1:
            return [size for size in (value // 2, 2 * value) if size]
        sizes = _sizes_near(value, self._workload)
        if is_lengths(sequence_of(name) or ""):
            sizes = [0, *sizes[:-1]]
        return [size for size in sizes if self._may_grow(name, size)]

    def _may_grow(self, name: str, size: int) -> bool:
        """Only one size goes to a block that is far above it: the largest of those that count no programs."""
        own, grids = self._own, self._workload.grids
        within = [own[other] for other in self._sizes if all(length % own[other] for length in grids)]
        is_near = own[name] == max(within, default=0) or size <= MOST_GROWTH * own[name] + 1
        return is_near and volume({**self._own, name: size}) <= self._largest_volume()


def _sizes_near(size: int, workload: Workload) -> list[int]:
    """As for a spec, but for one past the next block, which comes sooner. 0 is the last."""
    sizes = sizes_near(size, workload.blocks, workload.constants)
    past_a_block = sorted(block + 1 for block in workload.blocks if block >= size and block.bit_count() == 1)
    return list(dict.fromkeys([*sizes[:2], *past_a_block[:1], *sizes]))


def _offsets_near(offsets: tuple[int, ...], workload: Workload) -> list[tuple[int, ...]]:
    lengths = [end - start for start, end in pairwise(offsets)]
    middle, last = max(1, len(lengths) // 2), len(lengths) - 1
    others = [[*lengths[:at], 0, *lengths[at:]] for at in (middle, last + 1, 0)]
    others.insert(1, [*lengths[:middle], 1, *lengths[middle:]])
    columns = [
        [[*lengths[:at], size, *lengths[at + 1 :]] for size in _sizes_near(lengths[at], workload)[:-1]]
        for at in dict.fromkeys((last, 0))
        if lengths[at]
    ]
    resized = [each for row in zip_longest(*columns) for each in row if each]
    others += [*resized[:6], [sum(lengths)], [1] * len(lengths), *resized[6:]]
    return [each for each in dict.fromkeys(tuple(accumulate(each, initial=0)) for each in others) if each != offsets]


def volume(values: Values) -> int:
    """A rough measure of a test's work: as if each size were a dimension of one tensor, and lengths were summed."""
    factors: Counter[str] = Counter()
    for name, value in values.items():
        size = value[-1] if type(value) is tuple else value
        if type(size) is int and size > 0 and not words_of(name) & (BLOCKS | _OF_THE_VERDICT):
            sequence = sequence_of(name) or ""
            factors[sequence if is_lengths(sequence) else name] += size
    return math.prod(factors.values())


def most_telling_first(sets: Sequence[ListedSet]) -> list[ListedSet]:
    """Small sets go first, and those whose values the earlier ones lack. A size that is 1 already hides faults."""
    sizes = {each.node: math.log2(volume(each.values)) for each in sets}
    ones = {each.node: sum(type(value) is int and value == 1 for value in each.values.values()) for each in sets}
    left = sorted(sets, key=lambda each: (ones[each.node], sizes[each.node]))
    ordered: list[ListedSet] = []
    uses: Counter[tuple[str, object]] = Counter()

    def cost(each: ListedSet) -> float:
        repeats = sum(uses[item] for item in each.values.items()) / len(each.values)
        return 2 * ones[each.node] + sizes[each.node] / 10 + 2 * repeats

    while left and len(ordered) < _MOST_ORDERED:
        ordered.append(best := min(left, key=cost))
        left.remove(best)
        uses.update(best.values.items())
    return ordered + left
