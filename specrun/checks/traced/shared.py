"""The one traced run, and the words that its checks have in common."""

import linecache
import re
from collections.abc import Iterator
from dataclasses import replace
from weakref import WeakKeyDictionary

from specrun.backends.sightings import Access, Element, Trace
from specrun.engine.check import NotChecked
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.change import Change
from specrun.model.location import place
from specrun.model.outcome import Finding
from specrun.model.signals import DeviceFault

MOST_TRIES = 3  # a trace that does not fit is made again, of fewer addresses
_reruns: WeakKeyDictionary[Run, Run] = WeakKeyDictionary()


def traced_run(subject: Subject, run: Run) -> Run:
    """The run itself, if it was recorded or needs no trace."""
    if run.launches.trace is None or not run.launches.trace.needs_run:
        return run
    if run not in _reruns:
        _reruns[run] = run_traced(subject, run.change)
    return _reruns[run]


def run_traced(subject: Subject, change: Change) -> Run:
    for _ in range(MOST_TRIES):
        run = subject.run(replace(change, traced=True))
        if isinstance(run.error, DeviceFault):
            raise run.error
        if run.error or not (run.launches.trace and run.launches.trace.needs_run):
            break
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
        yield NotChecked(f"the trace of memory accesses: the traced run raised {type(traced.error).__name__}")
    elif (trace := traced.launches.trace) is None:
        yield NotChecked("the trace of memory accesses, which finds races: no launch was recorded on this backend")
    else:
        if trace.needs_run:
            yield NotChecked("the trace of a launch: even a sample of its addresses did not fit")
        yield from (NotChecked(text) for text, concerned in trace.unchecked.items() if concerned in (check, None))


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


def program_of(access: Access) -> str:
    return f"program ({','.join(map(str, access.program))})"


def deed(subject: Subject, access: Access) -> str:
    """Such as `stores it at norm.py:41`."""
    at = place(subject.locate(access.file, access.line))
    if access.is_atomic:
        return f"{'updates' if access.is_write else 'loads'} it atomically at {at}"
    return f"{'stores' if access.is_write else 'loads'} it at {at}"


def quoted(subject: Subject, *lines: tuple[str, int]) -> list[str]:
    return [f"{place(subject.locate(*each))}: {linecache.getline(*each).strip()}" for each in dict.fromkeys(lines)]


def affected(count: int, tensor: str) -> str:
    return f"1 element of {tensor} is affected" if count == 1 else f"{count} elements of {tensor} are affected"
