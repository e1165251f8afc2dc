"""The one traced run, and the words that its checks have in common."""

import linecache
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from specrun.backends.trace_results import MOST_REPORTED, Clashes, Conflict, Element, Trace, TracedAccess
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.change import Change
from specrun.model.location import place
from specrun.model.notes import Advice, NotChecked
from specrun.model.outcome import Finding
from specrun.model.signals import DeviceFault

WAIT_IN_FULL = Advice(
    "complete-the-store",
    "before 3.8, and within a pipelined loop, Triton does not wait until a store by descriptor has reached memory: "
    "store through pointers, or follow it with the inline PTX `cp.async.bulk.wait_group 0;` and tl.debug_barrier()",
)


def traced_run(subject: Subject, run: Run) -> Run:
    """The run itself, if it was recorded or needs no trace."""
    if run.launches.trace is None or not run.launches.trace.needs_run:
        return run
    if run.traced is None:
        rerun = run.traced = run_traced(subject, run.change)
        if rerun.launches.trace and not rerun.launches.trace.poison_loads:  # its values may be large, and are of no use
            rerun.result, rerun.after, rerun.gradients, rerun.storages = None, {}, {}, {}
            rerun.live, rerun.returned = {}, None
    return run.traced


def run_traced(subject: Subject, change: Change) -> Run:
    run = subject.run(replace(change, traced=True))
    if isinstance(run.error, DeviceFault):
        raise run.error
    return run


def trace_of(subject: Subject, run: Run) -> Trace:
    return traced_run(subject, run).launches.trace or Trace()


def seen_in_trace(finding: Finding, run: Run) -> Finding:
    """Tells whoever replays the run that its values alone will not show this."""
    return replace(finding, change=replace(run.change, traced=True))


def gaps(subject: Subject, run: Run, check: str) -> Iterator[NotChecked]:
    """What the trace cannot tell this check."""
    traced = traced_run(subject, run)
    if traced.error:
        yield NotChecked(
            "traced-run-raised", f"the trace of memory accesses: the traced run raised {type(traced.error).__name__}"
        )
    elif (trace := traced.launches.trace) is None:
        yield NotChecked(
            "no-trace", "the trace of memory accesses, which finds races: no launch was recorded on this backend"
        )
    else:
        if trace.too_long:  # for which `races` gives an error, unless it is waived
            yield NotChecked("trace-too-long", f"the whole trace of a launch: {trace.too_long}")
        yield from (gap for gap in trace.unchecked if gap.check in (check, ""))


def conflicts_among(found: list[Clashes], traced: Run) -> list[Conflict]:
    """Each fault once. Stores to elements that a mask leaves out, and that no program reads, are none."""
    if not found:
        return []
    left_out, distinct = _left_out(traced), dict[object, Conflict]()
    for conflict in filter(None, (each.conflict(left_out) for each in found)):
        lines = frozenset((each.file, each.line) for each in (conflict.store, conflict.other))
        distinct.setdefault((conflict.element.tensor, lines), conflict)
    return list(distinct.values())[:MOST_REPORTED]


def _left_out(run: Run) -> np.ndarray:
    """The addresses of the elements that masks leave out."""
    addresses = [np.zeros(0, np.int64)]
    for path, (start, steps) in run.masked_places.items():
        addresses.append(start + np.argwhere(~run.masks[path].cpu().numpy()) @ np.array(steps, np.int64))
    return np.concatenate(addresses)


def named(element: Element) -> str:
    """Such as `out[3, 17]`."""
    geometry, offset = element.geometry, element.offset
    index = [0] * len(geometry.shape)
    for dimension in sorted(range(len(index)), key=lambda each: -geometry.strides[each]):
        if geometry.shape[dimension] > 1 and geometry.strides[dimension]:
            index[dimension], offset = divmod(offset, geometry.strides[dimension])
    if not index:
        return element.tensor
    return (
        f"{element.tensor}{index}" if re.fullmatch(r"\w+", element.tensor) else f"element {index} of {element.tensor}"
    )


def program_of(access: TracedAccess) -> str:
    return f"program ({','.join(map(str, access.program))})"


def deed(subject: Subject, access: TracedAccess) -> str:
    """Such as `stores it at norm.py:41`."""
    at = place(subject.locate(access.file, access.line))
    if access.is_atomic:
        return f"{'updates' if access.is_write else 'loads'} it atomically at {at}"
    return f"{'stores' if access.is_write else 'loads'} it at {at}"


def quoted(subject: Subject, *lines: tuple[str, int]) -> list[str]:
    return [f"{place(subject.locate(*each))}: {linecache.getline(*each).strip()}" for each in dict.fromkeys(lines)]


def affected(count: int, tensor: str) -> str:
    return f"1 element of {tensor} is affected" if count == 1 else f"{count} elements of {tensor} are affected"
