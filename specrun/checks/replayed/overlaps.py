"""No access strays from its own argument into another that shares memory with it, such as a slice into its base."""

from collections.abc import Iterator
from dataclasses import replace

from specrun.checks import bounds
from specrun.checks.traced.cause import in_the_trace
from specrun.engine.run import Run
from specrun.engine.subject import Replayed
from specrun.model.outcome import STRAYS, Finding
from specrun.model.signals import Caught


def check(subject: Replayed, run: Run) -> Iterator[Finding]:
    if not subject.has_overlaps:
        return
    apart = subject.run(replace(run.change, apart=True))
    findings = []
    if isinstance(apart.error, Caught):
        findings = [apart.error.finding]
    elif not apart.error:
        findings = [*(in_the_trace(subject, apart, []) or ()), *bounds.check(subject, apart)]
    # Apart, the arguments no longer pass values to each other, so nothing else that this run shows counts.
    yield from [finding for finding in findings if finding.kind in STRAYS][:1]
