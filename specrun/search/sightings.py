"""What a child process tells the search of a case and of each neighbour. It is plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from specrun.model.change import Labels
from specrun.model.sizes import Workload

GRID, SOURCE = "(grid)", "(source)"  # these stand among a kernel's parameters in `Sighting.told`
KernelParameter = tuple[str, str]  # a kernel's name, and that of its parameter


class Sentinel(NamedTuple):
    """A value that some code singles out, as in `label == -100`. For `slot >= 0` it is -1, and for `n > 0` it is 0."""

    name: str  # of a tensor, an axis or an arg
    value: object
    by_reference: bool


@dataclass
class Clues:
    """What the text of the code and of its reference says of the inputs."""

    sentinels: set[Sentinel] = field(default_factory=set)
    limits: set[tuple[str, float]] = field(default_factory=set)  # a name, and a number that bounds it in a comparison
    thresholds: set[int] = field(default_factory=set)  # the whole numbers that anything is compared with
    divisors: set[str] = field(default_factory=set)  # the names that the reference divides by
    optional: set[str] = field(default_factory=set)  # the tensors that the call's function can do without
    # The parameters that the call and the reference both leave at the same default.
    defaults: dict[str, object] = field(default_factory=dict)
    literals: dict[str, object] = field(default_factory=dict)  # and those for which both are given the same literal
    annotations: dict[str, str] = field(default_factory=dict)  # of the call's parameters


@dataclass(frozen=True)
class Uses:
    """What a kernel that a spec launches itself does with its parameters."""

    masks: frozenset[str] = frozenset()  # a mask compares a block's lanes with these
    one_block: frozenset[str] = frozenset()  # of those, the ones whose mask sees no program id and no loop
    loops: frozenset[str] = frozenset()
    lanes: frozenset[str] = frozenset()  # the lengths of its blocks
    strides: Mapping[str, frozenset[str]] = field(default_factory=dict)  # by pointer, the factors in its addresses


@dataclass(frozen=True)
class CaseSurvey:
    """Of the case that a search starts from."""

    shapes: Mapping[str, tuple[int, ...]]
    dtypes: Mapping[str, str]
    scalars: Mapping[str, object]  # the axes, and the args that are literals
    open_values: frozenset[str]  # the tensors that may hold any values
    open_layouts: frozenset[str]
    clues: Clues
    in_shapes: frozenset[str] = frozenset()  # the names that the tensors' shapes read
    in_reference: frozenset[str] = frozenset()
    in_call: frozenset[str] = frozenset()
    uses: Uses = field(default_factory=Uses)
    configs: Labels = ()
    follows_run: bool = False  # the reference reads what the run produced


@dataclass(frozen=True)
class Sighting(Workload):
    """Of one run."""

    told: Mapping[KernelParameter, frozenset[object]] = field(default_factory=dict)  # all but the tensors
    constexprs: frozenset[KernelParameter] = frozenset()
    coverage: frozenset[object] = frozenset()
    results: tuple[tuple[int, ...], ...] = ()  # the shapes that the reference gives for a call's result
    largest: Mapping[str, int] = field(default_factory=dict)  # in each integer input
    distinct: frozenset[str] = frozenset()  # the integer inputs in which no index occurs twice
    overwrites: bool = False  # the reference stores by index, and never adds
    broadcasts: frozenset[object] = frozenset()  # that the reference makes
    overshoots: frozenset[int] = frozenset()  # the ends of its slices that lie beyond the tensor
    inexact: frozenset[str] = frozenset()  # the divisions with `//` in the spec that leave a remainder
    trims: bool = False  # the reference cuts a longer dimension back to its listed size, or looks rows up in it
    reference: tuple[str, ...] = ()  # its text, which Jinja may have changed
    # These two only of the case that a search starts from.
    survey: CaseSurvey | None = None
    reference_device: str = ""  # the kind on which the reference works before any run, the host if it can
