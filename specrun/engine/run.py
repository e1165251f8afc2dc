"""One run of the code under test: how it is set up, and what it leaves behind."""

from dataclasses import dataclass, field
from typing import Any

import torch

from specrun.backends.protocol import Launches
from specrun.engine import outputs
from specrun.model.outcome import Finding
from specrun.tensors.fills import Filling
from specrun.util.capture import Printed


@dataclass(frozen=True)
class Change:
    """How one run differs from the first."""

    filling: Filling = field(default_factory=Filling)
    config: str | None = None
    contiguous: bool = False


@dataclass
class Run:
    """What one run left behind."""

    change: Change
    launches: Launches
    error: BaseException | None = None
    printed: Printed = field(default_factory=Printed)
    args: dict[str, Any] = field(default_factory=dict)  # their tensors as before the run
    views: set[str] = field(default_factory=set)  # args that hold the spec's tensors, or views of them
    bound: set[str] = field(default_factory=set)  # the kernel's parameters and options
    after: dict[str, torch.Tensor] = field(default_factory=dict)
    result: Any = None
    gradients: dict[str, torch.Tensor | None] = field(default_factory=dict)
    cotangents: dict[str, torch.Tensor] = field(default_factory=dict)  # by output
    findings: list[Finding] = field(default_factory=list)
    poisoned: dict[str, torch.Tensor] = field(default_factory=dict)  # by output, the elements that look unwritten
    guarded: dict[str, bool] = field(default_factory=dict)  # by tensor: whether it started poisoned

    @property
    def produced(self) -> dict[str, torch.Tensor]:
        gradients = {f"{name}.grad": grad for name, grad in self.gradients.items() if grad is not None}
        return self.after | outputs.tensors_in("result", self.result) | gradients
