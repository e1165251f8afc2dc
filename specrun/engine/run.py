"""What one run of a subject left behind."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Flag, auto
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from specrun.backends.launched import FailedLaunch, Launched
from specrun.backends.protocol import Launches
from specrun.model.change import Change
from specrun.tensors import nested
from specrun.tensors.coded import as_bytes
from specrun.tensors.guarded import Damage
from specrun.tensors.layouts import Geometry
from specrun.tensors.operand import Operand
from specrun.util.capture import Printed

if TYPE_CHECKING:
    from specrun.engine.subject import Assertion


def cotangent_name(output: str) -> str:
    return f"the cotangent of {output}"


class Overwritten(NamedTuple):
    """A tensor whose guard zones changed."""

    name: str
    geometry: Geometry
    damage: Damage


class ArgTensor(NamedTuple):
    """A tensor that an arg holds, and that is none of the subject's own."""

    path: str
    before: torch.Tensor
    after: torch.Tensor
    is_read_by_reference: bool


class Spoilt(NamedTuple):
    """A tensor that belongs to the caller, and that changed."""

    name: str
    before: torch.Tensor
    after: torch.Tensor


class Origin(Flag):
    """Of an output, in a run that is followed."""

    NONE = 0
    KERNEL = auto()  # a launch was given it, or something that it is made from
    HANDED = auto()  # a launch was given its right values
    EARLIER = auto()  # its memory may hold what was there before the call
    STALE = auto()  # a launch was given such memory, and it is made from that
    UNWRITTEN = auto()  # no operation of torch's has written it
    AFTER_ERROR = auto()  # a launch raised an exception, which the call caught


@dataclass(eq=False)
class Run:
    change: Change
    tensors: Mapping[str, Operand]  # as this run started with them
    launches: Launches
    error: BaseException | None = None
    printed: Printed = field(default_factory=Printed)
    launched: set[str] = field(default_factory=set)  # each distinct launch but those of a backward pass
    args: dict[str, Any] = field(default_factory=dict)  # their tensors as before the run
    views: set[str] = field(default_factory=set)  # args that hold the subject's tensors, or views of them
    bound: set[str] = field(default_factory=set)  # the kernel's parameters and options
    result: Any = None
    cotangents: dict[str, torch.Tensor] = field(default_factory=dict)  # by output
    cotangent_geometries: dict[str, Geometry] = field(default_factory=dict)
    kernels: set[Launched] = field(default_factory=set)  # the Triton kernels that were launched
    failed_launches: list[FailedLaunch] = field(default_factory=list)  # whose work no later launch took over
    earlier: "Run | None" = None  # the call that went before a second call
    traced: "Run | None" = field(default=None, init=False)  # its rerun under the trace, once a check has asked for it
    live: dict[str, Any] = field(default_factory=dict)  # the very tensors and args, if an assert needs them
    returned: Any = None  # likewise the very result
    storages: dict[str, torch.UntypedStorage] = field(default_factory=dict)  # of results that have no guard zones
    origins: dict[str, Origin] = field(default_factory=dict)  # by output; only in a run that is followed

    inspected: bool = False  # whether the fields below were filled
    after: dict[str, torch.Tensor] = field(default_factory=dict)
    arg_tensors: list[ArgTensor] = field(default_factory=list)
    gradients: dict[str, torch.Tensor | None] = field(default_factory=dict)
    overwritten: list[Overwritten] = field(default_factory=list)
    poisoned: dict[str, torch.Tensor] = field(default_factory=dict)  # by output, the elements that look unwritten
    masks: dict[str, torch.Tensor] = field(default_factory=dict)  # of outputs of which only some elements count
    masked_places: dict[str, tuple[int, list[int]]] = field(default_factory=dict)  # their addresses and byte strides
    guarded: dict[str, bool] = field(default_factory=dict)  # by tensor: whether it started poisoned
    spoilt: list[Spoilt] = field(default_factory=list)  # cotangents; after a second call, the earlier one's results
    # These two are for a launch that is replayed. In its `after`, an element that is still unwritten is zero.
    still_unwritten: dict[str, torch.Tensor] = field(default_factory=dict)
    grid: tuple[int, ...] = ()
    ignores_poison: bool = False  # a rerun with another poison has given the very same outputs
    assertions: list["Assertion"] = field(default_factory=list)  # those that held, once that check has seen the run

    @property
    def produced(self) -> dict[str, torch.Tensor]:
        gradients = {f"{name}.grad": grad for name, grad in self.gradients.items() if grad is not None}
        results = {path: as_bytes(each) for path, each in nested.tensors_by_path("result", self.result).items()}
        return self.after | results | gradients
