"""What is kept of a launch: plain data, which xdist's workers send to the process that writes the specs."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from specrun.tensors.layouts import Geometry


class KernelOrigin(NamedTuple):
    """Where a kernel is defined."""

    file: str
    qualified_name: str
    name: str  # by which a spec can reach it, and after which the spec is named
    module: str  # if it is installed; else the spec names its file


@dataclass(frozen=True)
class SeenTensor:
    dtype: str
    geometry: Geometry
    is_output: bool
    values: str | None = None  # an expression, where the default values will not do
    span: tuple[float, float] | None = None  # of floats that all have one sign
    packed: dict[str, str] = field(default_factory=dict)  # what `values` needs in the file of values, by its key
    remark: str = ""  # why `values` is left to do


@dataclass(frozen=True)
class SeenLaunch:
    tensors: dict[str, SeenTensor]
    constants: dict[str, object]  # numbers, flags, words and the names of dtypes
    expressions: dict[str, str]  # for the other parameters, in Python
    options: dict[str, str]  # those that no axis binds, in Python
    grids: list[tuple[dict[str, Any], tuple[int, ...]]]  # under each autotune config
    setup: tuple[str, ...]  # what the expressions need
    source: str | None  # of a kernel that cannot be imported

    @property
    def size(self) -> int:
        return sum(tensor.geometry.count for tensor in self.tensors.values())


@dataclass
class SeenKernel:
    """What its source tells, and its launches."""

    strides: dict[str, str] = field(default_factory=dict)  # the parameters that are strides, each with its pointer
    sizes: set[str] = field(default_factory=set)  # those that are sizes of any tensor
    shapes: dict[str, list[str]] = field(default_factory=dict)  # by pointer, its sizes in order, where those are proved
    bounds: dict[str, set[str]] = field(default_factory=dict)  # by pointer, the sizes that its indices run up to
    gathered_by: dict[str, str] = field(default_factory=dict)  # by pointer, the one whose values index it
    # By axis of the grid, each size that its programs count or divide, with its block.
    counted: dict[int, list[tuple[str, str | None]]] = field(default_factory=dict)
    launches: dict[str, SeenLaunch] = field(default_factory=dict)  # by a key that is the same in any process
    left_out: set[str] = field(default_factory=set)  # likewise
    errors: set[str] = field(default_factory=set)  # why launches could not be recorded

    def absorb(self, other: "SeenKernel") -> None:
        self.launches |= other.launches
        self.left_out = (self.left_out | other.left_out) - self.launches.keys()
        self.errors |= other.errors
