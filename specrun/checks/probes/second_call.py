"""A second call, on other values, is right too: no result is stale, and no workspace was left dirty."""

from collections.abc import Iterator

from specrun.checks.probes.trial import trials
from specrun.engine.check import Note
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.change import Probe

SECOND_CALL = Probe("other values, in a second call", second_call=True)


def check(subject: Subject, run: Run) -> Iterator[Note]:
    probes = [SECOND_CALL]
    # With fresh args, a module's weights change too. With the same module, what it keeps of a call shows.
    if kept := subject.kept_between_calls(run):
        probes.append(Probe(f"other values, in a second call of the same {kept[0]}", second_call=True, kept=kept))
    return trials(subject, run, "second-call", probes)
