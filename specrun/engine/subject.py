"""A subject: something that can be run again on fresh tensors, and may have a reference."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Protocol

import torch

from specrun.backends.protocol import Backend
from specrun.compare.tolerance import Tolerance
from specrun.engine.reference import Reference
from specrun.engine.run import Run
from specrun.model.case import IrRule, RaisesRule, ResourcesRule
from specrun.model.change import Change, Fill
from specrun.model.checks import Level
from specrun.model.location import Location
from specrun.model.notes import NotChecked, Weak
from specrun.model.outcome import Finding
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
    outputs: tuple[str, ...] = ()  # those whose values it reads
    selects: bool = False  # values choose its elements, as in `x[keep] > 0`
    is_always_true: bool = False  # for any inputs, not only these


class Freedom(NamedTuple):
    """The inputs, by name, of which the author left something to the probes."""

    values: tuple[str, ...] = ()  # the reference reads them, and they may hold any values
    unused: tuple[str, ...] = ()  # they may hold NaN wherever the reference does not look
    layouts: tuple[str, ...] = ()
    stated: tuple[str, ...] = ()  # floats that would be among `values`, had the author not fixed them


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
    first_run_tunes = True  # and so mixes all autotune configs
    reference_follows_run = False  # it reads what the run produced
    reference_reduces = False  # known once a probe's has been evaluated
    shuffles_values = False  # the values of a second call are drawn from among the first's, not made by their rule
    raises: RaisesRule | None = None
    ir_rules: Sequence[IrRule] = ()
    rests_on_ir = False  # `ir` is all that it asks, so it must not pass where that cannot be judged
    resource_rules: Sequence[ResourcesRule] = ()
    rests_on_resources = False  # likewise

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

    def forget_probe(self) -> None:  # noqa: B027
        """Lets go of the latest probe's inputs and reference, which may be large."""

    def followed(self, like: Run, *, with_kernels: bool) -> Run:
        """A run that has `origins`, and in which unwritten memory holds zeros. It can leave every launch out."""
        raise Unsupported("its launches cannot be followed")

    def excuses(self, run: Run) -> Sequence[NotChecked] | None:
        """For a rerun that raised. None if that decides the verdict; else what goes unchecked for it."""
        return None

    def note_shortage(self, error: BaseException) -> None:  # noqa: B027
        """For a check that goes on without the memory which it was refused."""

    def shortage(self) -> str | None:
        """What a run, its trace or its reference was told when it was refused memory for the subject's size."""
        return None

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

    def why_its_own_reference(self, output: str) -> str | None:
        """If the author's text shows that the output is compared with itself."""
        return None

    def kept_between_calls(self, run: Run) -> tuple[str, ...]:
        """The args that may keep state, as a module does, and then the args and tensors that they are tied to."""
        return ()

    def idle_parts(self, run: Run) -> Iterator[Weak | Finding]:
        """What the author wrote that had no say in the verdict."""
        return iter(())


class Start(Protocol):
    """A tensor of a replayed launch, as it was before the launch."""

    name: str
    unwritten: torch.Tensor | None  # the elements that nothing had written since `torch.empty`

    @property
    def values(self) -> torch.Tensor: ...

    def poison(self, fill: Fill) -> int:
        """The bits that the unwritten elements get in a run."""


class Replayed(Subject):
    """One launch that a program has made, repeated on copies. It has no reference, and its tensors have no roles."""

    is_call = has_reference = first_run_tunes = False
    function: Callable[..., Any]  # the kernel without its decorators
    starts: Sequence[Start]
    dtypes: frozenset[torch.dtype]
    has_overlaps: bool  # so that `Change.apart` makes a difference
    first: Run  # under the config that the program itself used
    first_config: str | None

    def reference(self, run: Run) -> NoReturn:
        raise Unsupported("a launch has no reference")

    def tolerance(self, output: str, run: Run) -> NoReturn:
        raise Unsupported("a launch has no reference")
