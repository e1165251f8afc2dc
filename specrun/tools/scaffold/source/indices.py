"""Takes one access apart into indices, each with its stride and the size that a mask holds it below."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from specrun.dataflow.flow import WrittenAccess, conjuncts
from specrun.dataflow.sums import (
    BELOW_ZERO,
    LANE,
    LOAD,
    ONE,
    PROGRAM,
    STEP,
    ZERO,
    Atom,
    Sum,
    alone,
    apply,
    operands_of,
    parameter,
)

BLOCK_NAME = re.compile(r"(?i).*(block|tile).*|b[mnk]?")


class Index(NamedTuple):
    """`counter * block + arange(block)`, or one of the two parts alone."""

    counter: Atom | None
    block: Sum | None

    @property
    def gathered_by(self) -> str | None:
        """The tensor from which it is loaded."""
        return self.counter.name if self.counter and self.counter.operation == LOAD else None


@dataclass(frozen=True)
class Dimension:
    index: Index
    stride: Sum
    bound: Sum | None


@dataclass(frozen=True)
class Indexed:
    access: WrittenAccess
    dimensions: list[Dimension] | None  # None if the address has another form
    is_whole: bool  # nothing but the sizes limits it

    @property
    def writes(self) -> bool:
        return self.access.operation != "load"


def bounds_of(access: WrittenAccess) -> Iterator[tuple[Index, Sum] | None]:
    """For each `i < n` among the conditions: the index and `n`. None for each other condition."""
    for condition in (part for each in access.conditions for part in conjuncts(each)):
        below = operands_of(condition, BELOW_ZERO)
        moving = Sum.of(term for each in below for term in each.terms if any(map(_moves, term[0])))
        size = moving - below[0] if below else ZERO
        dimensions = _dimensions(moving, None) or []
        if is_size(size) and len(dimensions) == 1 and dimensions[0].stride == ONE:
            yield dimensions[0].index, size
        else:
            yield None


def indexed(access: WrittenAccess, masked: Collection[Index]) -> Indexed:
    """`masked`: the indices that the kernel is known to have, as by a mask in any of its accesses."""
    bounds = list(bounds_of(access))
    sizes = dict(filter(None, bounds))
    found = _dimensions(access.address - parameter(access.pointer), masked)
    used, held = Counter(each.index for each in found or ()), Counter(bound[0] for bound in bounds if bound)
    if any(0 < held[index] < count for index, count in used.items()):  # a square tile, masked on one side
        return Indexed(access, None, is_whole=False)
    if found is not None:
        found = [replace(each, bound=each.bound or sizes.get(each.index)) for each in found]
    return Indexed(access, found, all(bounds))


def is_size(value: Sum) -> bool:
    return bool(value.parameter or (value.number or 0) > 0)


def _moves(atom: Atom) -> bool:
    return any(part.operation in (PROGRAM, LANE, STEP, LOAD) for part in atom.parts)


def _dimensions(offset: Sum, masked: Collection[Index] | None) -> list[Dimension] | None:
    found = []
    for atom in sorted(filter(_moves, offset.atoms), key=lambda atom: atom.operation != LANE):
        stride = offset.factor_of(atom)
        if stride == ZERO:  # it was part of a tile
            continue
        if any(map(_moves, stride.atoms)) or not (dimension := _dimension(atom, stride, offset, masked)):
            return None
        found.append(dimension)
        offset -= alone(atom) * stride
        if atom.operation == LANE and dimension.index.counter:
            offset -= alone(dimension.index.counter) * atom.operands[0] * stride
    return found if offset == ZERO else None


def _dimension(atom: Atom, stride: Sum, offset: Sum, masked: Collection[Index] | None) -> Dimension | None:
    if atom.operation == LANE:
        block = atom.operands[0]
        counters = (each for each in offset.atoms if _counts(each) and offset.factor_of(each) == stride * block)
        tile = next((Index(each, block) for each in counters if _is_tile(Index(each, block), masked)), None)
        return Dimension(tile or Index(None, block), stride, None) if is_size(block) else None
    if atom.operation == "%" and atom.operands[0].names(LANE):  # `i % n` needs no mask
        inner, size = _dimensions(atom.operands[0], None) or [], atom.operands[1]
        is_plain = len(inner) == 1 and inner[0].stride == ONE and is_size(size)
        return Dimension(inner[0].index, stride, size) if is_plain else None
    if atom.operation == "to" and atom.name.startswith("int") and (uncast := atom.operands[0].atom):
        atom = uncast
    if atom.operation == LOAD:
        return Dimension(Index(_any_load(atom.name), None), stride, None)
    return Dimension(Index(atom, None), stride, None) if atom.operation in (PROGRAM, STEP) else None


def _any_load(pointer: str) -> Atom:
    """All that is loaded from one tensor has one range."""
    return apply(LOAD, name=pointer).atoms[0]


def _counts(atom: Atom) -> bool:
    if atom.operation == STEP:
        return True
    return {part.operation for part in atom.parts} & {PROGRAM, LANE, STEP, LOAD} == {PROGRAM}


def _is_tile(index: Index, masked: Collection[Index] | None) -> bool:
    """`pid * n + arange(n)` may just as well be row `pid` of a matrix."""
    if masked is None or index in masked:
        return True
    if index.counter and index.counter.operation == STEP:
        end, step = index.counter.operands
        return step != ONE or bool(operands_of(end, "cdiv"))
    is_row_masked = Index(None, index.block) in masked or Index(index.counter, None) in masked
    return not is_row_masked and bool(index.block and BLOCK_NAME.fullmatch(index.block.parameter or "block"))
