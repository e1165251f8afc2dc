"""What reading a kernel gives: each load and store, with its address and its mask."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from specrun.tools.scaffold.source.sums import EITHER, LOAD, ONE, PARAMETER, Atom, Sum, operands_of

_PASS_POINTERS_ON = (EITHER, "where", "window", "tuple", "to")


@dataclass(frozen=True)
class Access:
    operation: str  # load, store, or an atomic such as atomic_add
    pointer: str
    address: Sum
    conditions: tuple[Sum, ...]  # its mask, and the tests of the branches around it
    value: Sum  # what is stored
    line: int
    descriptor: str = ""  # "device" if the kernel makes one, "host" if it is given one


@dataclass
class Reading:
    """In the order of the source, with the functions that the kernel calls in its own file."""

    accesses: list[Access] = field(default_factory=list)
    lost: set[str] = field(default_factory=set)  # parameters that went where the reader cannot follow
    calls: list[Atom] = field(default_factory=list)  # every operation, stored or not
    tests: list[Sum] = field(default_factory=list)  # what is taken as true or false
    ranges: list[Sum] = field(default_factory=list)  # the starts, ends and steps of loops
    promises: list[tuple[str, Sum]] = field(default_factory=list)  # the text of each assert or hint, and its subject
    strided_over: dict[str, Sum] = field(default_factory=dict)  # grid axes that share a loop, each with its length
    words: set[str] = field(default_factory=set)  # attributes and constants, such as float16 and ieee

    def of(self, pointer: str) -> list[Access]:
        return [access for access in self.accesses if access.pointer == pointer]

    def reads(self, pointer: str) -> bool:
        return any(access.operation != "store" for access in self.of(pointer))

    def writes(self, pointer: str) -> bool:
        return any(access.operation != "load" for access in self.of(pointer))

    def uses(self, *operations: str) -> bool:
        return any(atom.operation in operations for atom in self.calls)

    def multipliers(self, pointer: str) -> set[str]:
        """The parameters that something is multiplied by in its addresses, as by a stride."""
        return {name for access in self.of(pointer) for name in _multipliers(access.address)}

    @property
    def may_use_tf32(self) -> bool:
        return self.uses("dot") and self.words.isdisjoint({"ieee", "tf32x3", "allow_tf32=False"})


def possible_pointers(address: Sum) -> list[str]:
    """The parameters that are added to the rest, as a pointer is."""
    found = []
    for atom in address.atoms:
        if address.factor_of(atom) != ONE:
            continue
        if atom.operation == PARAMETER:
            found.append(atom.name)
        elif atom.operation in _PASS_POINTERS_ON:
            operands = atom.operands[:1] if atom.operation in ("window", "to") else atom.operands
            found += [name for operand in operands for name in possible_pointers(operand)]
    return list(dict.fromkeys(found))


def conjuncts(condition: Sum) -> Iterator[Sum]:
    if both := operands_of(condition, "&"):
        for part in both:
            yield from conjuncts(part)
    else:
        yield condition


def _multipliers(address: Sum) -> set[str]:
    found, sums = set(), [address]
    for value in sums:
        products = (product for product, _ in value.terms if len(product) > 1)
        found |= {atom.name for product in products for atom in product if atom.operation == PARAMETER}
        inner = (each for atom in value.atoms if atom.operation != LOAD for each in atom.operands)
        sums += [each for each in inner if each not in sums]
    return found
