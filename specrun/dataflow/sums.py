"""A kernel's values as sums of products, in which `x + row * stride + cols` can be taken apart again."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from weakref import WeakValueDictionary

# The operations that the reader knows by heart. Any other is named as in the source, such as `exp` or `//`.
PARAMETER = "parameter"
LITERAL = "literal"  # any constant but a whole number
PROGRAM = "program_id"  # named by its axis
LANE = "arange"  # its operand is the length; its name is its dimension, counted from the last
STEP = "step"  # how often a loop has run; its operands are the loop's end and step
ROUND = "round of a loop"  # likewise, of a loop that is no `range`
DECISION = "decision"  # which side a branch took
LOAD = "load"  # what any access gives: named by its pointer; its operands are its address and a link
EITHER = "either"  # one of its operands, after a branch or a loop
BELOW_ZERO = "<"
UNKNOWN = "unknown"  # it depends on its operands in a way that is not kept; with a name instead, it is a link

_MOST_TERMS = 64  # addresses have fewer; arithmetic on data could have millions
_serials = count()


@dataclass(frozen=True, eq=False)
class Atom:
    """A value that is no sum or product. Equal ones are one object, so that deep ones compare at once."""

    operation: str
    name: str
    operands: tuple["Sum", ...]
    made_from: frozenset["Atom"] = field(repr=False)  # the parts of its operands
    serial: int = field(default_factory=_serials.__next__)

    @property
    def parts(self) -> frozenset["Atom"]:
        return self.made_from | {self}


Product = tuple[Atom, ...]
_atoms: WeakValueDictionary[object, Atom] = WeakValueDictionary()


@dataclass(frozen=True)
class Sum:
    terms: frozenset[tuple[Product, int]] = frozenset()

    @staticmethod
    def of(terms: Iterable[tuple[Product, int]]) -> "Sum":
        total: Counter[Product] = Counter()
        for product, factor in terms:
            total[tuple(sorted(product, key=lambda atom: atom.serial))] += factor
        return Sum(frozenset(term for term in total.items() if term[1]))

    def __add__(self, other: "Sum") -> "Sum":
        return Sum.of([*self.terms, *other.terms])

    def __sub__(self, other: "Sum") -> "Sum":
        return self + Sum.of((product, -factor) for product, factor in other.terms)

    def __mul__(self, other: "Sum") -> "Sum":
        if len(self.terms) * len(other.terms) > _MOST_TERMS:
            return apply("*", self, other)
        return Sum.of(((*one, *two), first * second) for one, first in self.terms for two, second in other.terms)

    @cached_property
    def atoms(self) -> list[Atom]:
        """Its own factors, oldest first."""
        return sorted({atom for product, _ in self.terms for atom in product}, key=lambda atom: atom.serial)

    @cached_property
    def parts(self) -> frozenset[Atom]:
        return frozenset(self.atoms).union(*(atom.made_from for atom in self.atoms))

    @property
    def atom(self) -> Atom | None:
        """The one atom that it is."""
        return self.atoms[0] if self.atoms and self == alone(self.atoms[0]) else None

    @property
    def number(self) -> int | None:
        return None if self.atoms else sum(factor for _, factor in self.terms)

    @property
    def parameter(self) -> str | None:
        return self.atom.name if self.atom and self.atom.operation == PARAMETER else None

    def names(self, operation: str) -> set[str]:
        """Those of its parts that have this operation."""
        return {atom.name for atom in self.parts if atom.operation == operation}

    def factor_of(self, atom: Atom) -> "Sum":
        """What the atom is multiplied by."""
        held = ((product, product.index(atom), factor) for product, factor in self.terms if atom in product)
        return Sum.of(((*product[:at], *product[at + 1 :]), factor) for product, at, factor in held)


def number(value: int) -> Sum:
    return Sum.of([((), value)])


ZERO, ONE = number(0), number(1)


def alone(atom: Atom) -> Sum:
    return Sum.of([((atom,), 1)])


def apply(operation: str, *operands: Sum, name: str = "") -> Sum:
    made_from = frozenset[Atom]().union(*(operand.parts for operand in operands))
    return alone(_atoms.setdefault((operation, name, operands), Atom(operation, name, operands, made_from)))


def parameter(name: str) -> Sum:
    return apply(PARAMETER, name=name)


def operands_of(value: Sum, *operations: str) -> tuple[Sum, ...]:
    """Empty unless the value is the result of one of these operations."""
    return value.atom.operands if value.atom and value.atom.operation in operations else ()


def with_dimensions(value: Sum, places: tuple[int, ...]) -> Sum:
    """As after `value[:, None]`: `places` has the new place of each dimension, both counted from the last.

    What a load gives is left as it is: only addresses and masks are taken apart, and data can be very deep.
    """
    moved: dict[Atom, Atom] = {}

    def rebuilt(old: Sum) -> Sum:
        return Sum.of((tuple(moved.get(atom, atom) for atom in product), factor) for product, factor in old.terms)

    for atom in sorted(value.parts, key=lambda atom: atom.serial):  # operands first
        if atom.operation == LANE and int(atom.name) < len(places):
            moved[atom] = apply(LANE, *atom.operands, name=str(places[int(atom.name)])).atoms[0]
        elif atom.operation != LOAD and any(inner in moved for each in atom.operands for inner in each.atoms):
            moved[atom] = apply(atom.operation, *map(rebuilt, atom.operands), name=atom.name).atoms[0]
    return rebuilt(value)
