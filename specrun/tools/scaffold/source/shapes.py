"""The shape of each tensor and the grid, as far as the addresses and masks prove them."""

import re
from collections import defaultdict
from contextlib import suppress

from specrun.dataflow.sums import LANE, ONE, PARAMETER, PROGRAM, STEP, Sum, operands_of, parameter
from specrun.tools.scaffold.source.indices import Dimension, Index, Indexed, bounds_of, indexed, is_size
from specrun.tools.scaffold.source.kernel import ReadKernel

_ROWS = re.compile(r"(?i)m|(n_?|num_)?rows")
_ALONG_A_ROW = (
    "sum",
    "max",
    "min",
    "argmax",
    "argmin",
    "reduce",
    "softmax",
    "cumsum",
    "associative_scan",
    "sort",
    "flip",
)
PERSISTENT_PROGRAMS = 3  # for a kernel whose programs share a loop; few, so that each has several rounds


class Doubt(Exception):
    """The source does not tell. Its text says why, for a comment."""


class Shapes:
    def __init__(self, kernel: ReadKernel) -> None:
        self.kernel = kernel
        self.bounds: dict[Index, set[Sum]] = defaultdict(set)
        for index, size in (bound for access in kernel.flow.accesses for bound in bounds_of(access) if bound):
            self.bounds[index].add(size)
        self.accesses = [indexed(access, {*self.bounds, *_rows_of(kernel)}) for access in kernel.flow.accesses]
        self.dimensions = [dimension for each in self.accesses for dimension in each.dimensions or ()]
        for dimension in (each for each in self.dimensions if each.bound):
            self.bounds[dimension.index].add(dimension.bound or ONE)
        self.indices = list(dict.fromkeys(dimension.index for dimension in self.dimensions))
        self.invented: list[str] = []  # names for the sizes that no parameter has
        self.sizes: dict[Index, Sum] = {}
        for index in sorted(self.indices, key=lambda index: (bool(index.gathered_by), index.block is None)):
            with suppress(Doubt):
                self.sizes[index] = self._size(index)
        self.shapes: dict[str, list[Sum]] = {}
        self.strides: dict[str, tuple[str, list[Sum]]] = {}  # each parameter's expression, and the sizes behind it
        self.doubts: dict[str, str] = {}
        for pointer in kernel.pointers:
            try:
                self.shapes[pointer] = self._shape(pointer)
            except Doubt as doubt:
                self.doubts[pointer] = str(doubt)

    def _size(self, index: Index) -> Sum:
        counter, block = index
        stated = self.bounds.get(index, set()) | ({_covered(index)} if counter and counter.operation == STEP else set())
        if len(stated) > 1 or any(self.kernel.supplied.values.get(size.parameter or "") for size in stated):
            raise Doubt
        if counter and counter.operation == PROGRAM and not self._is_its_own_axis(index, bool(stated)):
            return self._one_for_each_tile(index)
        if stated:
            return stated.pop()
        if counter is None and block and not self.kernel.may_be_tuned(block.parameter or ""):
            return block
        if counter and counter.operation == PROGRAM:
            return self._invent(index, ("size" if block else "rows") + counter.name.removesuffix("0"))
        if index.gathered_by:
            return self._size_of_table(index)
        raise Doubt

    def _is_its_own_axis(self, index: Index, is_stated: bool) -> bool:
        """Whether the index alone says how many programs there are."""
        others = [each for each in self.sizes if each.counter is index.counter]
        splits = [atom for atom in self.kernel.flow.calls if atom.operation in ("//", "%")]
        is_split = any(index.counter in atom.parts for atom in splits)
        is_shared = index.counter is not None and index.counter.name in self.kernel.flow.strided_over
        return not others and not is_shared and (is_stated or not is_split)

    def _one_for_each_tile(self, index: Index) -> Sum:
        """As for partial sums."""
        tile = next((each for each in self.sizes if each.counter is index.counter and each.block), None)
        if not tile or not tile.block or index.block or index in self.bounds:
            raise Doubt
        if self.kernel.may_be_tuned(tile.block.parameter or ""):
            raise Doubt
        return parameter(f"triton.cdiv({text_of(self.sizes[tile])}, {text_of(tile.block)})")

    def _size_of_table(self, index: Index) -> Sum:
        uses = [(each, one.stride) for each in self.accesses for one in each.dimensions or () if one.index == index]
        pointer, stride = uses[0][0].access.pointer, uses[0][1]
        for other in (one for each in self._of(pointer) for one in each.dimensions or ()):
            if other.stride == stride and other.index in self.sizes:
                return self.sizes[other.index]
        return self._invent(index, f"{pointer.removesuffix('_ptr')}_rows")

    def _invent(self, index: Index, name: str) -> Sum:
        spare = [each for each in self.kernel.unused if _ROWS.fullmatch(each) and each not in self.invented]
        if len(spare) == 1 and name == "rows":  # a parameter that the kernel takes only for show
            name = spare[0]
        while name in self.invented or (name in self.kernel.parameters and name not in spare):
            name += "_"
        self.invented.append(name)
        return parameter(name)

    def _of(self, pointer: str) -> list[Indexed]:
        return [each for each in self.accesses if each.access.pointer == pointer]

    def _shape(self, pointer: str) -> list[Sum]:
        accesses = self._of(pointer)
        if not accesses or pointer in self.kernel.flow.lost:
            raise Doubt("the kernel uses it where specrun cannot follow")
        first = self._sizes_by_stride(accesses[0])
        for each in accesses[1:]:
            if self._sizes_by_stride(each) != first:
                raise Doubt(f"line {each.access.line} addresses it in another way than its first use")
        shape: list[Sum] = []
        product = ONE
        while product in first:  # the dimensions that the kernel takes as contiguous
            shape.insert(0, first.pop(product))
            product *= shape[0]
        named = [name for name in self.kernel.parameters if parameter(name) in first and self._is_free(name)]
        if len(named) < len(first):
            raise Doubt(f"line {accesses[0].access.line} has a stride that is no parameter of its own")
        shape = [*(first[parameter(name)] for name in named), *shape]
        for place, name in enumerate(named):
            if self.strides.get(name, ("", shape[place + 1 :]))[1] != shape[place + 1 :]:
                raise Doubt(f"it shares {name} with a tensor of other sizes")
        for place, name in enumerate(named):
            self.strides.setdefault(name, (f"{pointer}.stride({place})", shape[place + 1 :]))
        return shape

    def _sizes_by_stride(self, each: Indexed) -> dict[Sum, Sum]:
        dimensions, line = each.dimensions, each.access.line
        if dimensions is None or any(one.index not in self.sizes for one in dimensions):
            raise Doubt(f"line {line} does not tell its sizes")
        # A flag that a heuristic sets, such as EVEN_N, is there to say when no mask is needed.
        flags = {name for condition in each.access.conditions for name in condition.names(PARAMETER)}
        is_excused = any(name in self.kernel.supplied.values and name not in self.blocks for name in flags)
        for size in (self.sizes[one.index] for one in dimensions if self._lacks_its_mask(one) and not is_excused):
            raise Doubt(f"line {line} has no mask for {text_of(size)}, though others do")
        if len({one.stride for one in dimensions}) < len(dimensions):
            raise Doubt(f"line {line} has two indices with one stride")
        return {one.stride: self.sizes[one.index] for one in dimensions}

    def _lacks_its_mask(self, dimension: Dimension) -> bool:
        index = dimension.index
        return index in self.bounds and not dimension.bound and index.block not in (None, self.sizes[index])

    @property
    def blocks(self) -> list[str]:
        return list(dict.fromkeys(name for index in self.indices if index.block and (name := index.block.parameter)))

    def _is_free(self, name: str) -> bool:
        is_a_size = any(parameter(name) in sizes for sizes in (self.sizes.values(), *self.bounds.values()))
        return not is_a_size and name not in self.blocks and name not in self.kernel.supplied.values

    def grid(self) -> list[list[tuple[Sum, Sum | None]]] | None:
        """For each axis, the sizes whose blocks it counts, or which it counts whole. None if that is not proved."""
        flow = self.kernel.flow
        used = {atom.name for atom in flow.calls if atom.operation == PROGRAM}
        if not used <= {"0", "1", "2"}:
            return None
        with suppress(Doubt):
            return [self._axis(axis) if axis in used else [] for axis in "012"[: int(max(used, default=0)) + 1]]
        return None

    def _axis(self, axis: str) -> list[tuple[Sum, Sum | None]]:
        counted = [each for each in self.indices if each.counter and not each.gathered_by and axis in programs_of(each)]
        if programs := self.kernel.flow.strided_over.get(axis):
            if counted or not (programs.parameter or programs.number or operands_of(programs, "num_programs")):
                raise Doubt
            return [(programs if is_size(programs) else parameter(str(PERSISTENT_PROGRAMS)), None)]
        if not counted or any(each not in self.sizes for each in counted):
            raise Doubt
        if all(each.counter and each.counter.operation == PROGRAM for each in counted):
            first = next(each for each in self.sizes if each in counted)
            return [(self.sizes[first], first.block)]
        # One number that is split into a row and a column of tiles.
        stored = ({one.index for one in each.dimensions or ()} for each in self.accesses if each.writes)
        is_split = all(each.counter and each.counter.operation != PROGRAM for each in counted)
        if len(counted) == 2 and is_split and not self.doubts and any(map(set(counted).issubset, stored)):
            return [(self.sizes[each], each.block) for each in counted]
        raise Doubt


def text_of(size: Sum) -> str:
    return size.parameter or str(size.number)


def _rows_of(kernel: ReadKernel) -> list[Index]:
    """A program that reduces its one block has a row, even if no mask says so, as in a softmax of `BLOCK` columns."""
    flow = kernel.flow
    parts = {part for access in flow.accesses for part in access.address.parts}
    if kernel.supplied.values or not flow.uses(*_ALONG_A_ROW) or sum(part.operation == LANE for part in parts) > 1:
        return []
    return [Index(part, None) for part in parts if part.operation == PROGRAM]


def programs_of(index: Index) -> set[str]:
    return {part.name for part in index.counter.parts if part.operation == PROGRAM} if index.counter else set()


def _covered(index: Index) -> Sum:
    """The size that a loop runs over."""
    end, step = index.counter.operands if index.counter else (ONE, ONE)
    if step == ONE and index.block and operands_of(end, "cdiv")[1:] == (index.block,):
        end, step = operands_of(end, "cdiv")
    if step != (index.block or ONE) or not is_size(end):
        raise Doubt
    return end
