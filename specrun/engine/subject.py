"""A subject: something that can be run again on fresh tensors, and may have a reference."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from specrun.backends.protocol import Backend
from specrun.compare.tolerance import Tolerance
from specrun.engine.reference import Reference
from specrun.engine.run import Run
from specrun.model.case import IrRule, RaisesRule, ResourcesRule
from specrun.model.change import Change
from specrun.model.checks import Level
from specrun.model.location import Location
from specrun.model.signals import Unsupported
from specrun.model.target import Target
from specrun.tensors.operand import Operand

if TYPE_CHECKING:
    from specrun.engine.check import ActiveCheck


class Form(NamedTuple):
    """What the author declared of something that a call returns."""

    dtype: torch.dtype | None = None
    shape: tuple[int, ...] | None = None


class Assertion(NamedTuple):
    """One of the author's conditions, evaluated."""

    text: str
    at: Location
    truths: torch.Tensor
    emptiness: str | None  # why it would have held whatever the kernel did
    operands: Callable[[], dict[str, Any]]  # the sides of a comparison, by their text


class Freedom(NamedTuple):
    """The inputs, by name, of which the author left something to the probes."""

    values: tuple[str, ...] = ()  # the reference reads them, and they may hold any values
    unused: tuple[str, ...] = ()  # they may hold NaN wherever the reference does not look
    layouts: tuple[str, ...] = ()


class Subject(ABC):
    """All that checks may know of what they test. What has a default here is for a subject that can state it."""

    target: Target  # the run's, as conditions see it
    runs_on: Target  # what this process runs kernels on, or compiles them for
    backend: Backend
    level: Level
    checks: Sequence["ActiveCheck"]  # those of the level that are not waived
    seed: int
    tensors: Mapping[str, Operand]
    is_call: bool
    has_reference: bool
    reference_follows_run = False  # it reads what the run produced
    raises: RaisesRule | None = None
    ir_rules: Sequence[IrRule] = ()
    rests_on_ir = False  # `ir` is all that it asks, so it must not pass where that cannot be judged
    resource_rules: Sequence[ResourcesRule] = ()
    rests_on_resources = False  # likewise
    names_16_bits = False  # its own text names float16 or bfloat16, which a float32 twin does not change

    @abstractmethod
    def run(self, change: Change, limit: int | None = None) -> Run:
        """What the code under test raises is kept in the run. `limit` stops it after so many launches."""

    @abstractmethod
    def reference(self, run: Run) -> Reference:
        """The right values for the inputs of that run."""

    @abstractmethod
    def tolerance(self, output: str, run: Run) -> Tolerance: ...

    @property
    def freedom(self) -> Freedom:
        return Freedom()

    def foresee(self, change: Change, like: Run) -> Run:
        """The inputs that a run would get, beside the outputs of `like`: enough for a reference. Nothing is launched.

        Raises `Unsupported` if the change would reach further than it says, as into a size or an index.
        """
        raise Unsupported("its inputs cannot be chosen")

    def followed(self, like: Run, *, with_kernels: bool) -> Run:
        """A run that has `origins`, and in which unwritten memory holds zeros. It can leave every launch out."""
        raise Unsupported("its launches cannot be followed")

    def has_time_for_a_run(self) -> bool:
        return True

    def makes(self, check: str) -> bool:
        return any(each.listed.name == check for each in self.checks)

    def locate(self, file: str, line: int) -> Location:
        """Where a line of the running code was written."""
        return Location(file, line)

    def declared(self, output: str, run: Run) -> Form:
        return Form()

    def assertions(self, run: Run) -> Iterator[Assertion]:
        return iter(())

    def expects_special_values(self, output: str) -> bool:
        """Whether an assertion speaks of NaN or infinity in this output."""
        return False

    def idle_parts(self, run: Run) -> Iterator[str]:
        """What the author wrote that had no say in the verdict, in words."""
        return iter(())
