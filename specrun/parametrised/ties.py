"""How a test's parameters belong together, as far as their names and their listed values tell.

A test builds its inputs from several parameters, and nothing checks that they fit: `total` may have to be the last of
`offsets`. A neighbour that breaks such a tie makes a right kernel stray. So a relation that holds in every listed
parameter set is kept in their neighbours too.
"""

import ast
import math
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, partial
from itertools import combinations, pairwise, permutations
from typing import Any, NamedTuple

from specrun.parametrised.parameters import Values
from specrun.util.python import definition_of

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
BLOCKS = {"block", "tile"}
_ROOMS = {"max", "capacity", "total", "padded", "stride", "pitch", "ld", "lda", "ldb", "ldc"}  # hold other sizes
_PARTS = {"valid", "used", "actual", "active", "topk", "top", "keep", "prefix", "end", "stop"}  # of another size
_POSITIONS = {"start", "begin", "offset", "index", "idx", "pos", "position"}  # within another size
_LONGEST = {"max", "len", "length", "seqlen", "longest"}
_PRODUCTS = {"total", "numel", "elements"}
_MOST_FACTORS = 12

_Formula = Callable[[Values], int]


def words_of(name: str) -> set[str]:
    """`num_kvHeads` has num, kv and heads. Of `config.heads` only the last part counts."""
    return {word.lower() for word in _WORD.findall(name.rpartition(".")[2])}


def sequence_of(name: str) -> str | None:
    """`shape`, for `shape[1]`."""
    return name.rpartition("[")[0] if name.endswith("]") else None


class Stated(NamedTuple):
    """What a test's own text takes for granted of two parameters."""

    whole: str
    part: str
    divides: bool  # as in `whole // part`; else it is no larger, as in `randperm(whole)[:part]`

    def holds(self, values: Values) -> bool:
        whole, part = values.get(self.whole), values.get(self.part)
        if type(whole) is not int or type(part) is not int:
            return False
        return part > 0 and whole % part == 0 if self.divides else part <= whole


@cache
def stated_in(function: Callable[..., object]) -> frozenset[Stated]:
    if not (tree := definition_of(function)):
        return frozenset()
    found = set()
    for node in ast.walk(tree):
        match node:
            case ast.BinOp(ast.Name(whole), ast.FloorDiv(), ast.Name(part)):
                found.add(Stated(whole, part, divides=True))
            case ast.Subscript(ast.Call(ast.Attribute(_, "randperm"), [ast.Name(whole)]), ast.Slice(_, ast.Name(part))):
                found.add(Stated(whole, part, divides=False))
    return frozenset(found)


class ParameterTies:
    def __init__(self, own: Values, listed: Sequence[Values], stated: Collection[Stated] = ()) -> None:
        """`listed` has all the parameter sets of the test's function, `own` among them."""
        self._own = own
        self._numbers = [name for name, value in own.items() if type(value) is int]
        self._listed = [each for each in listed if _types(each) == _types(own)]
        self._stated = [each for each in stated if all(map(each.holds, self._listed))]
        self.derived = dict(self._derived())
        self._ordered = [pair for pair in permutations(self._numbers[:_MOST_FACTORS], 2) if self._is_ordered(*pair)]

    def completed(self, moves: Values) -> dict[str, Any] | None:
        """The moves with all that must follow them, or None if they cannot be made."""
        values = {**self._own, **moves}
        for name in (name for name, value in moves.items() if type(value) is int and value == 1):
            values |= dict.fromkeys(self._would_broadcast(name), 1)
        values |= {name: formula(values) for name, formula in self.derived.items()}
        for small, large in self._ordered:
            most = values[large] - bool(words_of(small) & _POSITIONS)
            if values[small] <= most:
                continue
            if words_of(large) & _ROOMS or (words_of(small) & (_PARTS | _POSITIONS) and (small in moves or most < 0)):
                return None
            if words_of(small) & (_PARTS | _POSITIONS):
                values[small] = most
        if not all(each.holds(values) for each in self._stated):
            return None
        return {
            name: value for name, value in values.items() if value is not self._own[name] and value != self._own[name]
        }

    def outgrows_a_block(self, changes: Values) -> bool:
        """Whether a size lies beyond a block that the test itself chooses, as it does in no listed set."""
        values = {**self._own, **changes}
        return any(words_of(large) & BLOCKS and values[small] > values[large] for small, large in self._ordered)

    def in_proportion_to(self, name: str, blocks: Collection[int]) -> Iterator[str]:
        """Sizes that may be tied to it, as by a count of blocks or a product. The listed values may fit by chance."""
        for other in self._numbers[:_MOST_FACTORS]:
            small, large = sorted((name, other), key=self._own.__getitem__)
            if not 0 < self._own[small] < self._own[large]:
                continue
            thirds = [third for third in self._numbers if third not in (name, other)]
            is_product = any(all(each[small] * each[third] == each[large] for each in self._listed) for third in thirds)
            counts = ([math.ceil(each[large] / block) == each[small] for each in self._listed] for block in blocks)
            if is_product or any(map(all, counts)):
                yield other

    def _is_ordered(self, small: str, large: str) -> bool:
        gap = bool(words_of(small) & _POSITIONS)
        return all(each[small] + gap <= each[large] for each in self._listed)

    def _would_broadcast(self, name: str) -> Iterator[str]:
        """torch would stretch a lone 1 to fit another tensor's shape. That does not mean that the kernel should."""
        for other in self._numbers:
            are_of_two_shapes = len({None, sequence_of(name), sequence_of(other)}) == 3
            if are_of_two_shapes and all(each[other] == each[name] for each in self._listed):
                yield other

    def _derived(self) -> Iterator[tuple[str, _Formula]]:
        scalars = [name for name in self._numbers if not sequence_of(name)][:_MOST_FACTORS]
        for name in scalars:
            for formula in self._formulas(name, [other for other in scalars if other != name]):
                if all(formula(each) == each[name] for each in self._listed):
                    yield name, formula
                    break

    def _formulas(self, name: str, others: Sequence[str]) -> Iterator[_Formula]:
        """Among a few powers of two, a product or a maximum often fits by chance. So those need more evidence."""
        words, values = words_of(name), {each[name] for each in self._listed}
        may_be_longest = len(values) > 1 or bool(words & _LONGEST)
        folds: list[Callable[[list[int]], int]] = [sum, len, max] if may_be_longest else [sum, len]
        for other, value in self._own.items():
            if type(value) is tuple:
                yield from (partial(_over_lengths, fold, other) for fold in folds)
        for sequence in dict.fromkeys(filter(None, map(sequence_of, self._numbers))):
            items = [item for item in self._numbers if sequence_of(item) == sequence]
            yield from (partial(_over, fold, items) for fold in (folds if is_lengths(sequence) else [math.prod]))
        if len(values) > 3 or words & _PRODUCTS:
            factors = [other for other in others if any(each[other] > 1 for each in self._listed)]
            yield from (partial(_over, math.prod, pair) for pair in combinations(factors, 2))


def is_lengths(name: str) -> bool:
    return any(word.endswith(("lens", "lengths", "counts", "splits", "sizes")) for word in words_of(name))


def _types(values: Values) -> dict[str, type]:
    return {name: type(value) for name, value in values.items() if type(value) in (int, tuple)}


def _over(fold: Callable[[list[int]], int], names: Sequence[str], values: Values) -> int:
    return fold([values[name] for name in names])


def _over_lengths(fold: Callable[[list[int]], int], name: str, values: Values) -> int:
    return fold([end - start for start, end in pairwise(values[name])])
