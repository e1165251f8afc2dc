"""What reading a kernel gives: each load and store with its address and its mask, and what each value depends on."""

import ast
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from specrun.dataflow.sums import (
    BELOW_ZERO,
    DECISION,
    EITHER,
    LOAD,
    ONE,
    PARAMETER,
    ROUND,
    STEP,
    UNKNOWN,
    Atom,
    Sum,
    apply,
    operands_of,
)

_PASS_POINTERS_ON = (EITHER, "where", "window", "tuple", "to")
_CHOICES = (BELOW_ZERO, "==", "not", "Compare", DECISION, STEP, ROUND)
_FORM = ("dtype", "shape", "numel", "type")


@dataclass(frozen=True, eq=False)
class WrittenAccess:
    """A load, store or atomic in the kernel's text. One in a helper is there once for each call of the helper."""

    operation: str  # load, store, or an atomic such as atomic_add
    pointer: str  # the parameter that it goes through; empty if none is seen
    address: Sum  # as a plain load would have it
    given: Sum  # the pointer, block pointer or descriptor and offsets, as the kernel gives them
    conditions: tuple[Sum, ...]  # its mask, and the tests of the branches around it
    value: Sum  # what is stored
    file: str
    lines: range
    descriptor: str  # "device" if the kernel makes one, "host" if it is given one

    @property
    def line(self) -> int:
        return self.lines.start


@dataclass
class Dataflow:
    """Of a kernel and its helpers, in the order of the text."""

    every_access: dict[Atom, WrittenAccess] = field(default_factory=dict)  # by the link in the value that it gives
    links: dict[Atom, list[Sum]] = field(default_factory=dict)
    values: dict[ast.AST, Sum] = field(default_factory=dict)  # of each expression; in a helper, at its last call
    lost: set[str] = field(default_factory=set)  # parameters that went where the reader cannot follow
    calls: list[Atom] = field(default_factory=list)  # every operation, stored or not
    tests: list[Sum] = field(default_factory=list)  # what is taken as true or false
    ranges: list[Sum] = field(default_factory=list)  # the starts, ends and steps of loops
    promises: list[tuple[str, Sum]] = field(default_factory=list)  # the text of each assert or hint, and its subject
    strided_over: dict[str, Sum] = field(default_factory=dict)  # grid axes that share a loop, each with its length
    words: set[str] = field(default_factory=set)  # attributes and constants, such as float16 and ieee

    def link(self, *values: Sum) -> Sum:
        """A new atom that stands for these values, and for those added to its entry in `links` later."""
        link = apply(UNKNOWN, name=str(len(self.links)))
        self.links[link.atoms[0]] = list(values)
        return link

    def behind(self, values: Iterable[Sum], short_of: Collection[str] = ()) -> set[Atom]:
        """All that the values can depend on. What a load gives depends on its address, its mask and its `other`.

        The search goes no further than an atom whose operation is in `short_of`; at a `where`, it leaves out the
        condition.
        """
        found: set[Atom] = set()
        waiting = [atom for value in values for atom in value.atoms]
        while waiting:
            atom = waiting.pop()
            if atom in found or _is_form(atom):
                continue
            found.add(atom)
            inputs = (*atom.operands, *self.links.get(atom, ()))
            if atom.operation in short_of:
                inputs = inputs[1:] if atom.operation == "where" else ()
            waiting += [inner for each in inputs for inner in each.atoms]
        return found

    def loads_behind(self, values: Iterable[Sum]) -> set[WrittenAccess]:
        """The loads and atomics on whose results the values can depend."""
        return {self.every_access[atom] for atom in self.behind(values) if atom in self.every_access}

    @property
    def loads_in_addresses(self) -> set[WrittenAccess]:
        return self.loads_behind(access.given for access in self.every_access.values())

    @property
    def loads_computed_into_addresses(self) -> set[WrittenAccess]:
        """By arithmetic alone: not through a comparison, a condition, a loop's end or another load."""
        addresses = (access.given for access in self.every_access.values())
        loads = (atom for atom in self.behind(addresses, (*_CHOICES, "where", LOAD)) if atom.operation == LOAD)
        return {self.every_access[load.operands[1].atoms[0]] for load in loads}

    @property
    def loads_that_end_loops(self) -> set[WrittenAccess]:
        return self.loads_behind(self.ranges)

    @property
    def used_loads(self) -> set[WrittenAccess]:
        """Those that can bear on what the kernel does to memory."""
        accesses = self.every_access.values()
        uses = [value for access in accesses for value in (access.given, access.value, *access.conditions)]
        return self.loads_behind([*uses, *self.ranges])

    def parameters_behind(self, access: WrittenAccess) -> set[str]:
        """The tensor that it reads or writes is among these, unless its address was loaded."""
        return {atom.name for atom in self.behind([access.given], short_of=[LOAD]) if atom.operation == PARAMETER}

    @property
    def accesses(self) -> list[WrittenAccess]:
        """Those through a parameter."""
        return [access for access in self.every_access.values() if access.pointer]

    def of(self, pointer: str) -> list[WrittenAccess]:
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


def _is_form(atom: Atom) -> bool:
    """Such as `x.dtype`, which says nothing of the values in `x`."""
    return atom.operation == "zeros_like" or (atom.operation == "attribute" and atom.name in _FORM)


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
