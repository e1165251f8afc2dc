"""Runs the reruns of a case's autotune configs side by side, in the pool's idle children.

The case's own child takes the reruns from the first on, and helpers take them from the last. A helper must load the
case first, so helpers are called only once the reruns that are left would take longer than that, and a core is
free. One that dies, or lacks memory, leaves its rerun to the case's own child.
"""

import pickle
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from specrun.backends import compile_workers, locks
from specrun.checks.explain import explain
from specrun.engine import pins
from specrun.engine.run import Run
from specrun.engine.verdict import verdict_under
from specrun.model.change import Change, Labels
from specrun.model.outcome import Outcome, Verdict
from specrun.subjects.executor.subject import ExecutedSubject
from specrun.util.progress import on_the_clock

START_SECONDS = 1.5  # for a child to open the GPU, and to load its first kernels
MOST_BYTES = 2**28  # of a case's tensors; with more, the GPU does the work and helpers would only take its memory
_SAY_SOMETHING = (Verdict.PASSED, Verdict.FAILED, Verdict.CRASHED)  # of the kernel


@dataclass(frozen=True)
class Offer:
    """The reruns that helpers may take. One that is taken has a file in the folder, which then gets its outcome."""

    folder: Path
    lock_file: str
    rounds: list[Labels]

    def outcome_or_take(self, labels: Labels) -> Outcome | None:
        """For the case's own child, which waits for a helper that has this rerun in hand."""
        file = self._file_of(labels)
        with locks.exclusively(self.lock_file, str(file)), suppress(OSError):
            file.touch()
            if stored := file.read_bytes():
                outcome: Outcome = pickle.loads(stored)
                return outcome
        return None

    def take(self, labels: Labels, judge: Callable[[Labels], Outcome]) -> Outcome | None:
        """For a helper. None if another has taken this rerun; raises `OSError` once the case has ended."""
        file = self._file_of(labels)
        with locks.if_first(self.lock_file, str(file)) as is_first:
            if not is_first or file.exists():
                return None
            file.touch()
            outcome = judge(labels)
            if outcome.verdict in _SAY_SOMETHING and not outcome.was_short_of_memory:
                (draft := file.with_suffix(".draft")).write_bytes(pickle.dumps(outcome))
                draft.replace(file)
            return outcome

    def _file_of(self, labels: Labels) -> Path:
        return self.folder / str(self.rounds.index(labels))


class Helped:
    """The side of the case's own child. It is asked before each rerun."""

    def __init__(self, subject: ExecutedSubject, call_helpers: Callable[[Offer, int], None], started: float) -> None:
        """`started` is the time before the case was loaded."""
        self._subject, self._call_helpers = subject, call_helpers
        self._loading = on_the_clock() - started
        self._times: list[float] = []  # at which each rerun began
        self._offer: Offer | None = None

    def outcome_under(self, labels: Labels, first: Run) -> Outcome | None:
        """A helper's, or None if this child is to make the rerun."""
        if self._offer is None:
            self._call_if_worth_it(pins.rounds(first.launches))
        if self._offer is None or labels not in self._offer.rounds:
            return None
        self._subject.context.announce(Change(configs=labels))  # a helper may hang under them
        return self._offer.outcome_or_take(labels)

    def _call_if_worth_it(self, rounds: list[Labels]) -> None:
        # Time for compiling does not count: that is done on all cores already, and no helper has to repeat it.
        times = self._times
        times.append(on_the_clock() - sum(each.compile_seconds for each in self._subject.launches))
        if len(times) < 3 or self._subject.size > MOST_BYTES:
            return
        # The first rerun is slower, as `logic` mostly runs only there. So is a helper's, which follows a warm-up.
        until_it_helps = START_SECONDS + self._loading + 2 * (times[1] - times[0])
        left, for_each = rounds[len(times) :], (times[-1] - times[1]) / (len(times) - 2)
        helpers = min(len(left), int(len(left) * for_each / until_it_helps))
        context = self._subject.context
        with suppress(OSError):
            # Beside compilers a helper takes seconds to open the GPU, and the driver holds this child up meanwhile.
            if helpers > 0 and not compile_workers.fill_every_core(context.lock_file):
                folder = tempfile.mkdtemp(prefix="reruns-", dir=context.settings.work_folder)
                self._offer = Offer(Path(folder), context.lock_file, left)
                self._call_helpers(self._offer, helpers)


def help_with(offer: Offer, subject: ExecutedSubject) -> Outcome:
    """The side of a helper. Its outcome tells only whether its process can go on."""
    # Kernels with fewer configs are tuned in this run, as they were in the case's first. The others are always pinned.
    if subject.run(Change(configs=offer.rounds[-1])).error:
        return Outcome(Verdict.SKIPPED)

    def judge(labels: Labels) -> Outcome:
        outcome = verdict_under(labels, subject, explain)
        return replace(outcome, met_a_shortage=bool(subject.executor.shortages))

    with suppress(OSError):
        for labels in reversed(offer.rounds):
            outcome = offer.take(labels, judge)
            if outcome and (outcome.verdict is not Verdict.PASSED or outcome.was_short_of_memory):
                return outcome
    return Outcome(Verdict.PASSED)
