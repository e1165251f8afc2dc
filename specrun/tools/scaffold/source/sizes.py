"""Values for a kernel's sizes and blocks, at which a right kernel of that form is right."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from specrun.dataflow.sums import BELOW_ZERO, ONE, PARAMETER, Sum, operands_of, parameter
from specrun.tools.scaffold.source.indices import Index
from specrun.tools.scaffold.source.shapes import PERSISTENT_PROGRAMS, Shapes, text_of

HIGHEST_SIZE = 5000
HIGHEST_OF_SEVERAL = 300  # work grows with their product
_BLOCK, _BLOCK_OF_SEVERAL = 128, 32
_TUNED_BLOCK = 1024  # one past it is also one past a multiple of every smaller power of two
_LEAST_BLOCK = 16  # that a dot or a descriptor takes; a descriptor's rows are multiples of it in any dtype
_HIGHEST_COUNT = 40  # of rows, each of which is a program or a round of a loop
_HIGHEST_WHOLE = 128  # of a block that holds a whole dimension, where it is one of several
_NEED_A_BLOCK_OF_SEVERAL = ("dot", "reshape", "view", "split", "sort", "topk", "flip")


@dataclass(frozen=True)
class Axis:
    values: tuple[int, int, int]
    highest: int | None  # None if there is no range to vary it in
    step: int = 1


class ChosenSizes:
    """Each size ends in `axes`, or in `doubts` with the reason."""

    def __init__(self, shapes: Shapes, given: Mapping[str, int]) -> None:
        """`given`: the blocks that a caller of the kernel has chosen."""
        self._given = given
        self._shapes, self._kernel, flow = shapes, shapes.kernel, shapes.kernel.flow
        self._uses: dict[str, list[Index]] = {}
        for index, size in shapes.sizes.items():
            if text_of(size).isidentifier():
                self._uses.setdefault(text_of(size), []).append(index)
        self._has_several = len(shapes.blocks) > 1 or any(
            sum(one.index.block is not None for one in each.dimensions or ()) > 1 for each in shapes.accesses
        )
        self._long = [name for name, uses in self._uses.items() if any(each.block for each in uses)]
        self.spanned = {  # each block that holds a whole dimension, with its size
            text_of(index.block): text_of(size)
            for index, size in shapes.sizes.items()
            if index.counter is None and index.block and index.block != size
        }
        promises = [(text, value.names(PARAMETER)) for text, value in flow.promises if not _is_a_sign(text, value)]
        self.doubts = {
            name: f"mind `{text}`"
            for text, names in promises
            for name in sorted(self._limited(text, names), key=self._place)
        }
        self.blocks = {name: self._block(name) for name in shapes.blocks if self._is_ours(name)}
        self.blocks |= {
            programs.parameter: str(PERSISTENT_PROGRAMS)
            for programs in flow.strided_over.values()
            if programs.parameter and self._is_ours(programs.parameter)
        }
        self.axes = {}
        for name in sorted(self._uses, key=self._place):
            if doubt := self.doubts.get(name) or self._doubt(name):
                self.doubts[name] = doubt
            else:
                self.axes[name] = self._axis(name)

    def _place(self, name: str) -> int:
        parameters = self._kernel.parameters
        return parameters.index(name) if name in parameters else -1

    def _is_ours(self, name: str) -> bool:
        return name not in self._uses and name not in self._kernel.supplied.values and name not in self.doubts

    def _limited(self, text: str, names: set[str]) -> set[str]:
        """What an assert or a hint may forbid. One on a size or a stride may bear on any size."""
        blocks = names.intersection(self._shapes.blocks)
        is_hint = any(word in text for word in ("multiple_of(", "max_contiguous(", "max_constancy("))
        others = names - blocks - (set() if is_hint else set(self._kernel.pointers))
        is_about_sizes = others or blocks & self._uses.keys()
        is_spanned = blocks & self.spanned.keys()
        return {*(self._uses if is_about_sizes or is_spanned else ()), *(() if is_hint else blocks)}

    def _block(self, name: str) -> str:
        if name not in self.spanned:
            return str(self._ordinary_block)
        power = f"triton.next_power_of_2({self.spanned[name]})"
        flow = self._kernel.flow
        is_wide = flow.uses(*_NEED_A_BLOCK_OF_SEVERAL) or any(each.descriptor for each in flow.accesses)
        return f"max({_LEAST_BLOCK}, {power})" if is_wide else power

    @property
    def _ordinary_block(self) -> int:
        return _BLOCK_OF_SEVERAL if self._has_several else _BLOCK

    def _largest(self, block: Sum) -> int | None:
        """None if the source does not tell."""
        name = text_of(block)
        if self._kernel.may_be_tuned(name):
            return max(self._kernel.supplied.numbers(name), default=None)
        is_ordinary = name in self.blocks and name not in self.spanned
        return block.number or self._given.get(name) or (self._ordinary_block if is_ordinary else None)

    def _least(self, block: Sum) -> int | None:
        """Of a block that holds a whole dimension, and that the spec cannot choose."""
        return block.number or min(self._kernel.supplied.numbers(text_of(block)), default=None)

    def _doubt(self, name: str) -> str | None:
        divisors = (atom.operands[1] for atom in self._kernel.flow.calls if atom.operation == "Div")
        if parameter(name) - ONE in divisors:
            return f"the kernel divides by {name} - 1"
        for index in self._uses[name]:
            if not index.block or text_of(index.block) == name:
                continue
            block = text_of(index.block)
            is_fitted = self._kernel.supplied.spans(block, name) or (
                self.spanned.get(block) == name and (block in self.blocks and not self._kernel.may_be_tuned(block))
            )
            if index.counter is None and not is_fitted and not self._least(index.block):
                return f"it must fit in one {block}"
            if index.counter and index not in self._shapes.bounds and not self._largest(index.block):
                return f"there is no mask, so it must be a multiple of {block}"
        stored = (
            one.index
            for each in self._shapes.accesses
            if each.access.operation == "store"
            for one in each.dimensions or ()
        )
        if name in self._shapes.invented and any(index.gathered_by and index in self._uses[name] for index in stored):
            return "no two elements may be stored to one place"
        shapes, flow = self._shapes.shapes, self._kernel.flow
        holders = [pointer for pointer, shape in shapes.items() if name in map(text_of, shape)]
        inputs = [pointer for pointer, shape in shapes.items() if shape and not flow.writes(pointer)]
        is_gathered = any(each.gathered_by for each in self._uses[name])
        if inputs and not any(map(flow.reads, holders)) and not is_gathered and name not in self._shapes.invented:
            return "only outputs have this size, so it may follow from the others"
        return None

    def _axis(self, name: str) -> Axis:
        uses = self._uses[name]
        if name in self._shapes.blocks:  # the length of an `arange`
            return Axis((16, 32, 64), None)
        unmasked = [each.block for each in uses if each.counter and each.block and each not in self._shapes.bounds]
        step = math.lcm(self._alignment(name), *(self._largest(block) or 1 for block in unmasked))
        if name not in self._long:
            return Axis((1, 3, 7 if any(each.gathered_by for each in uses) else 5), _HIGHEST_COUNT)
        unknown = _TUNED_BLOCK if len(self._long) == 1 and self._kernel.supplied.values else self._ordinary_block
        block = max(self._largest(each.block) or unknown for each in uses if each.block)
        is_alone = len(self._long) == 1 and not self._has_several
        highest = max(HIGHEST_SIZE if is_alone else HIGHEST_OF_SEVERAL if len(self._long) < 3 else 0, 4 * block)
        for whole in (each.block for each in uses if each.block and each.counter is None):
            highest = min(highest, self._least(whole) or (highest if is_alone else _HIGHEST_WHOLE))
        highest = max(highest - highest % step, step)
        last = max(block + 1, 5) if step == 1 else max(3 * step, block + step - block % step)
        first, second = (1, 3) if step == 1 else (step, 2 * step)
        return Axis((first, min(second, highest), min(last, highest)), highest, step)

    def _alignment(self, name: str) -> int:
        described = {access.pointer for access in self._kernel.flow.accesses if access.descriptor}
        last = [text_of(size) for pointer in described for size in self._shapes.shapes.get(pointer, [])[-1:]]
        return _LEAST_BLOCK if name in last else 1


def _is_a_sign(text: str, value: Sum) -> bool:
    """Such as `tl.assume(stride > 0)`, which any spec keeps."""
    return bool(operands_of(value, BELOW_ZERO)) and text.endswith((" > 0)", " >= 0)"))
