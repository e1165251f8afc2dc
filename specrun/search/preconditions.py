"""Tells a fault from an input that the spec itself rules out.

A wrapper can refuse what it does not support, so it is blamed for nearly any input that it accepts. A kernel that the
spec launches cannot, and its `args` and `grid` are no code under test: they say what it was written for. Each rule
here compares the run that failed with the run that lacks one step, and passes.

For a kernel that the spec launches:

- If no mask compares with a size, only whole blocks are valid. One such mask claims every size, unless the spec lists a
  ragged value for the masked size alone, or sets a flag such as `EVEN_K`.
- If neither the grid, a loop nor the block grows with a size, only sizes within the block are valid.
- If the kernel divides one size by another, as in `H // HK`, that leaves no remainder.
- If a size or a stride does not reach the kernel, only the listed one is valid. But a call whose launch follows
  a size only up to a cap is blamed beyond that cap.

For a call too:

- A `//` in a shape, an arg, the grid or the call says that it leaves no remainder.
- One name in several shapes says that they are equal, unless the kernel is given both sizes or the reference cuts the
  longer one off. A literal in a shape never changes.
- Written-out lengths and indices keep the sizes that they were written for. Indices that the reference stores by stay
  distinct.
- An argument that the reference does not read may change the right answer. It is blamed only for a compile error or a
  wrong gradient, or, in a call, once another value was seen to leave the result as it is.
- One tensor's dtype is blamed only if the case passes with all tensors in that dtype. The result's dtype is not judged.
- An input that torch accepts only by wrapping an index of -1, or by broadcasting a size that became 1, is refused.
- Any exception at a size of 0 is a refusal. So is torch's or Triton's complaint about a dtype, a layout or a shape. A
  type error in a branch is a fault.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from specrun.model.case import Case
from specrun.model.dtypes import DType
from specrun.model.exploring import Move
from specrun.model.notes import COMPILE
from specrun.model.outcome import STRAYS, Finding, Kind
from specrun.search.plain import SPECIALISED, literal_blocks
from specrun.search.sightings import GRID, SOURCE, CaseSurvey, Sighting
from specrun.search.steps import Step, is_tuning
from specrun.search.tensor_steps import GROWTH
from specrun.util.python import free_names

_WHOLE_BLOCKS = re.compile(r"(?i)even|divisible|aligned")  # a flag that promises them
# What torch, or a table of supported values, raises for an input that it does not take.
_REFUSING_ERRORS = ("RuntimeError", "NotImplementedError", "KeyError")
REFUSED = ""


class _Changed(NamedTuple):
    """A parameter of a kernel that a step has changed."""

    name: str
    old: Any
    new: Any
    is_constexpr: bool


@dataclass(frozen=True)
class Suspicion:
    """That one step of a path is to blame for a finding."""

    case: Case
    survey: CaseSurvey
    step: Step
    finding: Finding
    failed: Sighting
    passed: Sighting  # without the step
    together: Sighting | None = None  # for a dimension that grew alone, a run in which its whole axis did
    is_free: bool = False  # for an argument: other values of it were seen to leave the right answer as it is
    is_followed: bool = False  # other values of it were seen to change the launch

    def precondition(self) -> str | None:
        """In words that follow "only", if the step broke one. `REFUSED` if there is nothing to say."""
        if self._is_refused():
            return REFUSED
        for name in sorted(self.passed.distinct - self.failed.distinct) if self.failed.overwrites else ():
            return f"where no two values of {name} are equal, since the reference stores by them"
        rules = {
            Move.SIZE: self._of_a_size,
            Move.ARGUMENT: self._of_an_argument,
            Move.SHAPE: self._of_a_shape,
            Move.VALUES: self._of_values,
            Move.LAYOUT: self._of_a_layout,
            Move.FAR: self._of_a_layout,
        }
        return next(rules[self.step.move](), None) if self.step.move in rules else None

    @cached_property
    def _changed(self) -> list[_Changed]:
        before = self.passed.told
        return [
            _Changed(key[1], min(before[key], key=repr), min(new, key=repr), key in self.failed.constexprs)
            for key, values in self.failed.told.items()
            if key in before and (new := values - before[key])
        ]

    @property
    def _is_untold(self) -> bool:
        has_launched = any(name == GRID for _, name in self.failed.told)
        return has_launched and not self._changed and self.failed.told.keys() <= self.passed.told.keys()

    def _is_refused(self) -> bool:
        step, finding = self.step, self.finding
        if finding.kind is Kind.SHAPE and (not self.case.call or step.move is Move.SHAPE):
            return True
        if finding.kind is not Kind.EXCEPTION:
            return False
        if step.move is Move.SIZE and step.new == 0:
            return True
        if step.move is Move.ARGUMENT and step.old is None and step.new is not None:  # its type was only guessed
            return True
        # A size of 1 and a flag lead into code that no case has run, and there any error is an accident.
        is_new_code = step.move in (Move.ARGUMENT, Move.VALUES) or (step.move is Move.SIZE and step.new == 1)
        if finding.code in _REFUSING_ERRORS and finding.check != COMPILE and not is_new_code:
            return True
        if step.move is not Move.SIZE:
            # Not every operation takes every dtype and layout, nor is every mode meant for every dtype.
            is_a_choice = step.move in (Move.DTYPE, Move.LAYOUT, Move.FAR) or isinstance(step.new, str)
            return finding.is_from_an_operation and is_a_choice
        # Triton has more limits on the shapes of blocks than it has words for them.
        blocks = [
            each for each in self._changed if (each.is_constexpr and type(each.new) is int) or each.name == SOURCE
        ]
        branches = any(type(each.new) is bool or (each.new == 1 and not each.is_constexpr) for each in self._changed)
        others = [values for key, values in self.failed.told.items() if key in self.failed.constexprs]
        was_square = any(each.old in values for each in blocks for values in others)
        return finding.is_from_an_operation and bool(blocks) and not branches and not was_square

    def _of_a_size(self) -> Iterator[str]:
        step, name = self.step, self.step.target
        if any(each.axis == step.name for each in self.case.vary):
            return
        if step.new < step.old and self.failed.broadcasts - self.passed.broadcasts:
            yield REFUSED
        yield from self._of_divisions()
        # A wrapper that passes another size of the same value may have confused the two.
        may_be_confused = self.case.call and any(step.old in values for values in self.passed.told.values())
        has_a_cap = self.case.call and self.is_followed
        if self._is_untold and not may_be_confused and not has_a_cap:
            yield f"at the listed {name}, which the launch does not depend on"
        yield from self._of_integer_inputs()
        for other, value in self.survey.scalars.items() if self.finding.kind in STRAYS else ():
            is_a_count = type(value) is int and other not in self.survey.in_shapes and not is_tuning(other)
            if is_a_count and step.new < value <= step.old:
                yield f"where {name} is at least {other}"
        yield from self._of_the_launch()

    def _of_integer_inputs(self) -> Iterator[str]:
        """Lengths and indices that were written for the listed sizes, and that a reference's slices let through."""
        step, name = self.step, self.step.target
        for tensor in self.case.tensors:
            if DType(self.survey.dtypes[tensor.name]).is_floating_point or not tensor.values:
                continue
            largest, before = self.failed.largest.get(tensor.name, 0), self.passed.largest.get(tensor.name, 0)
            if step.new < largest <= step.old and before <= step.old:
                yield f"where {name} is no less than the values of {tensor.name}"
            if step.new < step.old and largest in self.failed.overshoots - self.passed.overshoots:
                yield f"where {name} leaves room for the values of {tensor.name}"
            # Its one number has been broadcast.
            if "randperm" in tensor.values.text and tensor.name in self.passed.distinct - self.failed.distinct:
                yield REFUSED
            is_written_out = not free_names(tensor.shape.text) - {"None"}
            fits_just_that = is_written_out and {step.old, step.old + 1} & {*self.survey.shapes[tensor.name]}
            if fits_just_that or largest == before == step.old > 1:
                yield f"at the listed {name}, which the values of {tensor.name} were written for"

    def _of_an_argument(self) -> Iterator[str]:
        step, survey, finding = self.step, self.survey, self.finding
        if step.change.keywords or step.change.omitted:
            return
        yield from self._of_divisions()
        if step.name not in survey.in_call and self._is_untold:
            yield f"at the listed {step.name}, which the launch does not depend on"
        if (
            step.name not in survey.in_reference
            and self.failed.reference in ((), self.passed.reference)
            and not self.is_free
        ):
            # The step may change the right answer. That excuses no type error, and no wrong gradient of a right result.
            lacks_a_tensor = any(None in values for values in self.failed.told.values())
            is_a_type_error = finding.check == COMPILE and not lacks_a_tensor
            if not is_a_type_error and not (finding.output or "").endswith(".grad"):
                yield f"at the listed {step.name}, which the reference does not read"
        if type(step.new) is int:
            sizes = (size for shape in survey.shapes.values() for size in shape)
            if finding.kind in STRAYS and any(step.old <= size < step.new for size in sizes):
                yield f"where {step.name} is within the tensors"
            yield from self._of_the_launch()

    def _of_a_shape(self) -> Iterator[str]:
        size, text = self.step.old, self.step.new
        if not self.case.call and self._is_untold:
            yield REFUSED
        if self.step.is_stated:
            # One name in several shapes says that they are equal, and a product that a tensor packs just so many parts.
            # That holds unless the code is told both sizes, or the reference cuts the extra off.
            following = [key for key, values in (self.together or Sighting()).told.items() if size + GROWTH in values]
            if {size, size + GROWTH} <= {value for key in following for value in self.failed.told.get(key, ())}:
                return
            if not self.failed.trims or self.failed.results != self.passed.results:
                yield REFUSED
        # If the code works an axis out from this dimension, the reference now means another value by it.
        for name in free_names(text) & self.survey.in_reference:
            value = self.survey.scalars.get(name)
            told = [key for key, values in self.passed.told.items() if value in values]
            if told and not any(value in self.failed.told.get(key, (value,)) for key in told):
                yield REFUSED

    def _of_values(self) -> Iterator[str]:
        """The tokens of a sequence that was shortened have made others longer."""
        step = self.step
        told = (
            value for key, values in self.passed.told.items() for value in values & self.failed.told.get(key, values)
        )
        limits = (*told, *self.passed.constants)
        if step.old and any(type(limit) is int and step.old <= limit < step.new for limit in limits):
            yield f"with the sequences of {step.name} no longer than they are"

    def _of_a_layout(self) -> Iterator[str]:
        if not self.case.call and self._is_untold:
            yield REFUSED

    def _of_divisions(self) -> Iterator[str]:
        for division in sorted(self.failed.inexact - self.passed.inexact):
            yield f"where `{division}` leaves no remainder"

    def _of_the_launch(self) -> Iterator[str]:
        """For a kernel that the spec launches itself."""
        if self.case.call or self.finding.kind is Kind.EXCEPTION:
            return
        step, uses, names = self.step, self.survey.uses, {each.name for each in self._changed}
        sizes = [
            (step.old, step.new),
            *((old, new) for _, old, new, _ in self._changed if type(old) is type(new) is int),
        ]
        blocks = self.passed.blocks | literal_blocks(self.passed.constants)
        is_ragged = any(old % block == 0 and (new % block or not new) for block in blocks for old, new in sizes)
        if is_ragged and not self._may_be_ragged(names):
            yield f"with {step.target} in whole blocks, since no mask bounds it"
        if step.move is not Move.SIZE or SOURCE in names:
            return
        is_passed = any(each.new == step.new and "stride" not in each.name for each in self._changed)
        if not is_passed and not names & {GRID, *uses.masks, *uses.loops, *uses.lanes}:
            yield f"at the listed {step.target}, which the kernel sees only in strides"
        needs_more_blocks = any(-(-new // block) > -(-old // block) for block in blocks for old, new in sizes)
        is_confined = bool(names & uses.one_block) or not names & {GRID, *uses.loops}
        grown = [each for each in self._changed if each.name in uses.lanes and type(each.new) is int and each.old]
        keeps_up = any(step.new <= each.new * -(-step.old // each.old) for each in grown)
        if needs_more_blocks and is_confined and not keeps_up:
            yield f"with {step.target} within the blocks that the launch gives it"

    def _may_be_ragged(self, changed: set[str]) -> bool:
        """A kernel that masks by one size claims to take any. But not if the spec lists only that one as ragged."""
        told = {name: values for (_, name), values in self.passed.told.items()}
        if any(True in values and _WHOLE_BLOCKS.search(name) for name, values in told.items()):
            return False
        masks = self.survey.uses.masks & told.keys()
        if masks & changed:
            return True
        lists_a_ragged_one = any(type(each) is int and each % SPECIALISED for name in masks for each in told[name])
        return bool(masks) and not lists_a_ragged_one and bool(changed - {GRID})
