"""What a subject supplies to the executor: its tensors, the code under test, and the right values."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import torch

from specrun.engine.run import ArgTensor, Run
from specrun.model.change import Probe
from specrun.model.location import Location
from specrun.tensors.memory import Memory
from specrun.tensors.operand import Operand
from specrun.util.python import Names

if TYPE_CHECKING:
    from specrun.subjects.executor.copies import Copies

# Is given a tensor without content, and gives what it starts with; None leaves that to the definition.
Choice = Callable[[Operand], torch.Tensor | None]


class Args:
    """What the code gets in one run beside the subject's tensors. By default there is nothing."""

    def __init__(self) -> None:
        self.values: dict[str, Any] = {}

    def tensors(self, returned: Any) -> Iterator[ArgTensor]:
        """After the run, those among them that should not have changed."""
        return iter(())


class Definition(ABC):
    at: Location
    is_call: bool  # Python that launches kernels, as against one launch
    outputs: Sequence[str]  # those that have a reference: "out", "result[0]", "x.grad"
    upcast: bool
    guard_allocations: bool
    masked: Collection[str] = ()  # outputs of which only some elements count
    should_raise = False
    has_args = False
    needs_live_tensors = False  # after the run, as an assert does
    cotangent_layout = "contiguous"

    @abstractmethod
    def tensors(self, seed: int, choice: Choice = lambda tensor: None) -> dict[str, Operand]: ...

    @abstractmethod
    def under(self, probe: Probe, usual: Mapping[str, Operand], device: torch.device) -> Self:
        """With the probe's dtypes, and with `device` as that of its tensors."""

    def drawn_anew(self, probe: Probe) -> Collection[str]:
        """The tensors that cannot keep their values under this probe, though it gives them none."""
        return ()

    def args(self, live: Names, memory: Memory, device: torch.device, run: Run, kept: Names) -> Args:
        """`kept` has those that a second call takes over from the one before it."""
        return Args()

    @abstractmethod
    def invocation(self, live: Names, args: Args, run: Run) -> Callable[[], Any]:
        """The code under test, ready to run. What goes wrong in making it ready is not that code's fault."""

    @abstractmethod
    def expected(self, copies: "Copies") -> dict[str, Any]:
        """The right value of each of `outputs`. Raises `SpecError`."""

    def mask(self, output: str, copies: "Copies", shape: torch.Size) -> torch.Tensor:
        """Of one of `masked`, the elements that count."""
        return torch.ones(shape, dtype=torch.bool)

    def reference_at(self, output: str) -> Location:
        return self.at

    def locate(self, file: str, line: int) -> Location:
        """Where a line of the running code was written."""
        return Location(file, line)
