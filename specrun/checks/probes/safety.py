"""Keeps a probe's values from sending a kernel into an endless loop, or to a wild address."""

import re
from collections.abc import Callable
from operator import attrgetter

from specrun.backends.kernel_code import flow_of
from specrun.dataflow.flow import Dataflow, WrittenAccess
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.change import Change
from specrun.model.signals import SpecError, Unsupported

_NOT_FINITE = re.compile(r"\b(nan|inf)\b")


def require_safe(subject: Subject, first: Run, change: Change) -> None:
    assert change.probe
    in_loops = _kinds_loaded(first, attrgetter("loads_that_end_loops"))
    in_addresses = _kinds_loaded(first, attrgetter("loads_in_addresses"))
    for name, expression in change.probe.values:
        kind = _kind(subject.tensors[name].dtype.is_floating_point)
        if kind in in_loops:
            raise Unsupported(f"a loop in the kernel ends by the {kind} that it loads", "loads-end-a-loop")
        if kind in in_addresses and (kind == "integers" or _NOT_FINITE.search(expression)):
            raise Unsupported(f"the kernel makes addresses from the {kind} that it loads", "loads-make-addresses")
    foreseen = subject.foresee(change, first)
    if first.kernels and not in_loops and not in_addresses:
        return
    # What the reference cannot take, such as an index past the end of a table, is no valid input.
    try:
        reference = subject.reference(foreseen)
    except SpecError:
        raise Unsupported("the reference refuses these inputs", "reference-fails") from None
    if reference.casts_out_of_range:
        raise Unsupported("the reference casts these inputs to integers that cannot hold them", "cast-out-of-range")
    if len(reference.comparable(foreseen)) < len(subject.reference(first).comparable(first)) and not subject.is_call:
        raise Unsupported("the size of an output depends on these inputs", "size-follows-values")


def _kinds_loaded(run: Run, loads_of: Callable[[Dataflow], set[WrittenAccess]]) -> set[str]:
    """Kinds, not tensors: a call may hand its kernels what it has made from an input, and not the input itself."""
    kinds = set()
    for kernel in run.kernels:
        flow = flow_of(kernel.function)
        parameters = {name for load in loads_of(flow) for name in flow.parameters_behind(load)}
        kinds |= {_kind(dtype.is_floating_point) for name, dtype in kernel.dtypes if name in parameters}
    return kinds


def _kind(is_floating_point: bool) -> str:
    return "floats" if is_floating_point else "integers"
