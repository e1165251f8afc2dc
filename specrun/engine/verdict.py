"""Makes the runs that the checks ask for, up to the first that fails, and gives the verdict."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from specrun.engine import exceptions, pins
from specrun.engine.check import Decided, Judgement, RefusedOnTheDevice, checks_for, judge, notes_of
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.change import Change, Fill, Filling, Labels, joined
from specrun.model.checks import Stage
from specrun.model.notes import RUN, NotChecked
from specrun.model.outcome import Finding, Outcome, Verdict
from specrun.model.signals import DeviceFault
from specrun.tensors.convert import are_identical
from specrun.util.progress import doing

HIGHEST = Filling(guards=Fill.HIGH, poison=Fill.HIGH)
# Gives the same findings, with the cause first if it finds one.
Explain = Callable[[Subject, Run, list[Finding]], list[Finding]]
# Given configs and the first run: what `verdict_under` gave in another process, if one has taken that rerun.
Elsewhere = Callable[[Labels, Run], Outcome | None]


def verdict(subject: Subject, explain: Explain, elsewhere: Elsewhere | None = None) -> Outcome:
    first = subject.run(Change())
    if subject.raises:
        return exceptions.expected(subject, first)
    examination = _Examination(subject, explain, elsewhere)
    try:
        examination.examine(first)
    except Decided as decided:
        return decided.outcome
    except RefusedOnTheDevice:
        refused = "some probes: a device-side assert refused the input of one"
        examination.total.add(NotChecked("refused-on-device", refused, check=RUN))
        return replace(examination.total.outcome(), spoils_process=True)
    outcome = examination.total.outcome()
    if subject.rests_on_ir and (reason := why_ir_is_unjudged(subject, first)):
        return Outcome(Verdict.SKIPPED, reason=reason)
    return outcome


def verdict_under(labels: Labels, subject: Subject, explain: Explain) -> Outcome:
    """Of one rerun of `autotune`, with all the runs that it leads to. A failure is not narrowed down."""
    examination = _Examination(subject, explain)
    try:
        for label in examination.examine_under(labels):
            examination.examine_under((label,))
    except Decided as decided:
        return decided.outcome
    return examination.total.outcome()


class _Examination:
    def __init__(self, subject: Subject, explain: Explain, elsewhere: Elsewhere | None = None) -> None:
        self.subject, self.explain, self.elsewhere = subject, explain, elsewhere
        self.total = Judgement()

    def examine(self, run: Run, asked_by: str = RUN) -> None:
        """Raises `Decided` unless this run is right, and so is every run that it leads to."""
        is_first = run.change == Change()
        if run.error and not is_first and exceptions.lacks_memory(run.error):
            self._require_room(asked_by)
        if run.error and (excuses := self.subject.excuses(run)) is not None:
            self.total.unchecked += excuses
            return
        judgement = judged(self.subject, run)
        if judgement.findings:
            judgement.findings = self.explain(self.subject, run, judgement.findings)
            raise Decided(exceptions.with_remark(judgement.outcome()))
        self._require_room(asked_by)
        for measurement in judgement.measurements.values():
            self.total.add(measurement)
        if is_first:
            self.total.weaknesses += judgement.weaknesses
            self.total.unchecked += [*run.launches.unchecked, *judgement.unchecked]
        is_tuned = self.subject.first_run_tunes and run.launches.configs
        mixes_configs = is_first and is_tuned and self.subject.makes("autotune")
        if run.change == Change(configs=run.change.configs) and not mixes_configs:
            self._go_on(run, Stage.EACH_CONFIG)
        if is_first:
            self._go_on(run, Stage.ONCE)

    def _go_on(self, run: Run, stage: Stage) -> None:
        for check in checks_for(self.subject, run, stage):
            with doing(f"checking {check.listed.name}"):
                for note in notes_of(check, self.subject, run):
                    if not isinstance(note, Change):
                        self.total.add(note)
                    elif note.configs and not run.change.configs and note == Change(configs=note.configs):
                        self._examine_round(note.configs, run)
                    else:
                        self._examine_rerun(note, run, check.listed.name)
            if self.total.findings:
                raise Decided(exceptions.with_remark(self.total.outcome()))
            self._require_room(check.listed.name)

    def _require_room(self, check: str) -> None:
        if (shortage := self.subject.shortage()) is not None:
            raise Decided(exceptions.too_large(check, shortage))

    def _examine_rerun(self, change: Change, run: Run, check: str) -> None:
        self.examine(rerun := self.subject.run(change), check)
        # Under each of many configs, `uninitialised` would make this run once more.
        if change.configs and change == replace(run.change, filling=HIGHEST) and _gave_the_same(run, rerun):
            run.ignores_poison = True

    def _examine_round(self, labels: Labels, first: Run) -> None:
        theirs = self.elsewhere(labels, first) if self.elsewhere else None
        if theirs and theirs.verdict is Verdict.PASSED:
            for measurement in theirs.measurements:
                self.total.add(measurement)
            self.total.weaknesses += theirs.weaknesses
            self.total.unchecked += theirs.unchecked
            return
        # A failure is repeated here, so that its report is the same whoever found it.
        self._examine_config(labels, first)
        if theirs:  # it does not fail every time
            raise Decided(theirs)

    def _examine_config(self, labels: Labels, first: Run) -> None:
        rounds = pins.rounds(first.launches)
        try:
            with doing(f"rerun {rounds.index(labels) + 1} of {len(rounds)}" if labels in rounds else joined(labels)):
                passed_by = self.examine_under(labels)
        except Decided as decided:
            if len(labels) > 1 and decided.outcome.verdict is Verdict.FAILED:
                with doing("finding the config that fails"):
                    culprit = pins.blamed(labels, first.launches, self._fails)
                    # If it passes this time, the failure stands under all the labels that it had.
                    _Examination(self.subject, self.explain).examine(self.subject.run(Change(configs=culprit)))
            raise
        for label in passed_by:
            self._examine_config((label,), first)

    def examine_under(self, labels: Labels) -> list[str]:
        """Returns those that were not launched, as another kernel's config led the call past them."""
        self.examine(run := self.subject.run(Change(configs=labels)), "autotune")
        return [label for label in labels if len(labels) > 1 and label not in run.launches.pins_taken]

    def _fails(self, labels: Labels) -> bool:
        unexplained = _Examination(self.subject, lambda subject, run, findings: findings)
        try:
            unexplained.examine(self.subject.run(Change(configs=labels)))
        except Decided as decided:
            if decided.outcome.spoils_process:
                raise
            return decided.outcome.verdict.is_failure
        return False


def _gave_the_same(run: Run, rerun: Run) -> bool:
    mine, theirs = run.produced, rerun.produced
    return mine.keys() == theirs.keys() and all(are_identical(mine[path], theirs[path]) for path in mine)


def suspects(subject: Subject, first: Run) -> Iterator[Labels]:
    """The configs to run alone, to learn why the first run is wrong. Those that are right together are left out."""
    if first.launches.pins:  # the case holds one kernel to a config, and only the others were tuned
        yield first.launches.pins
    is_wrong = partial(_is_wrong, subject)
    for labels in pins.rounds(first.launches):
        if len(labels) == 1:
            yield labels
        elif is_wrong(labels):
            yield pins.blamed(labels, first.launches, is_wrong)


def _is_wrong(subject: Subject, labels: Labels) -> bool:
    run = subject.run(Change(configs=labels))
    if run.error and not isinstance(run.error, DeviceFault):
        return True
    return bool(judged(subject, run).findings)


def judged(subject: Subject, run: Run) -> Judgement:
    """`judge` for a run that should have raised nothing. Raises `Decided` if it did."""
    _require_no_error(subject, run)
    confirm_poison(subject, run)
    return judge(subject, run)


def _require_no_error(subject: Subject, run: Run) -> None:
    if run.error:
        raise Decided(exceptions.unexpected(subject, run))


def confirm_poison(subject: Subject, run: Run) -> None:
    """Any bit pattern may be a right value, so an element is unwritten only if it also keeps a second poison."""
    if run.change.filling.poison is not Fill.MARKED:  # extremes are common values, and the first run has checked
        run.poisoned = {}
    if not run.poisoned:
        return
    second = subject.run(replace(run.change, filling=replace(run.change.filling, poison=Fill.HIGH)))
    if exceptions.met_a_limit(subject, second):  # which does not undo what the first poison showed
        return
    _require_no_error(subject, second)
    confirmed = {}
    for path, marks in run.poisoned.items():
        again = second.poisoned.get(path)
        if again is not None and again.shape == marks.shape and (marks & again).any():
            confirmed[path] = marks & again
    run.poisoned = confirmed


def why_ir_is_unjudged(subject: Subject, run: Run) -> str | None:
    """None if a rule was judged, or is yet to be by the compiler behind the interpreter."""
    kernels = run.launches.ir
    if not subject.ir_rules:
        return "none of its `ir` rules applies here"
    if kernels and not any(rule.stage in kernel for rule in subject.ir_rules for kernel in kernels):
        return absent_stage(subject.ir_rules[0].stage, run)
    return None


def absent_stage(stage: str, run: Run) -> str:
    return f"ir: there is no stage {stage} on {run.launches.target.kind}"
