"""The way in for a launch that a program has made: gives its outcome."""

from collections.abc import Sequence
from dataclasses import replace

from specrun.backends.launch import Launch
from specrun.backends.triton import replaying
from specrun.checks.traced.cause import in_the_trace
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.engine.verdict import verdict
from specrun.model.change import Change
from specrun.model.checks import Level
from specrun.model.location import place
from specrun.model.notes import Advice, Caveat, NotChecked, distinct
from specrun.model.outcome import STRAYS, Finding, Kind, Outcome
from specrun.model.signals import Unsupported
from specrun.subjects.launch.copies import Original
from specrun.subjects.launch.subject import UNUSABLE, LaunchSubject
from specrun.subjects.launch.tables import Tables


def judge_launch(launch: Launch, originals: Sequence[Original], tables: Tables, level: Level) -> Outcome:
    """Raises `Unsupported` if the launch cannot be repeated, and `DeviceFault` if a run on the copies faults."""
    gaps = _what_marks_miss(launch, originals)
    subject = LaunchSubject(launch, originals, tables, level)
    outcome = verdict(subject, _with_its_line)
    outcome = replace(outcome, binaries=tuple(subject.binaries.values()))
    if isinstance(subject.first.error, Unsupported):
        raise subject.first.error
    if not outcome.findings:
        return replace(outcome, unchecked=distinct((*gaps, *outcome.unchecked)))
    first, *rest = (_with_origins(finding, [*originals, *subject.parted]) for finding in outcome.findings)
    if subject.first_config and not (first.change and first.change.configs):
        first = replace(first, message=first.message + Change(configs=(subject.first_config,)).remark)
    return replace(outcome, findings=(first, *rest))


def judge_beforehand(launch: Launch, originals: Sequence[Original], tables: Tables, level: Level) -> Outcome:
    """For a launch that is yet to be made. Its tuner has not chosen, so the first config that is usable leads."""
    *earlier, last = replaying.configs_of(launch)
    if earlier:
        replaying.compile_configs(launch, level)
    for config in earlier:
        try:
            return judge_launch(replace(launch, config=config), originals, tables, level)
        except Unsupported as why:
            if why.code != UNUSABLE:
                raise
    return judge_launch(replace(launch, config=last), originals, tables, level)


def _with_its_line(subject: Subject, run: Run, findings: list[Finding]) -> list[Finding]:
    """A guard zone shows a stray store, and the trace where it is made."""
    explained = in_the_trace(subject, run, [])
    return explained if explained and explained[0].kind in STRAYS else findings


def _what_marks_miss(launch: Launch, originals: Sequence[Original]) -> list[Caveat]:
    if replaying.has_hooks(launch) and any(original.unwritten is not None for original in originals):
        for original in originals:
            original.unwritten = None
        text = "loads of unwritten memory: the kernel has a pre-run hook, which may write it"
        return [NotChecked("pre-run-hook", text, check="uninitialised")]
    if any(original.allocation and not original.is_followed for original in originals):
        text = "loads of unwritten memory, in a tensor of bytes or small integers or one that has changed its dtype"
        return [NotChecked("no-mark", text, check="uninitialised")]
    return []


def _with_origins(finding: Finding, originals: Sequence[Original]) -> Finding:
    """With what only the program's own tensors tell: where one was allocated, or that it is a view."""
    if finding.kind is Kind.UNINITIALISED:
        fresh = [each for each in dict.fromkeys(originals) if each.allocation and each.unwritten is not None]
        named = [each for each in fresh if each.name == (finding.source or finding.output)]
        origins = [
            f"{each.name} is allocated at {place(each.allocation.at)}" for each in named or fresh if each.allocation
        ]
        return replace(finding, details=(*finding.details, *origins))
    if finding.kind not in STRAYS:
        return finding
    hints = finding.hints
    is_explained = hints and hints[0].code == "make-contiguous"
    if not is_explained and any(each.name == finding.output and each.is_part_of_more for each in originals):
        text = f"{finding.output} is a view; a kernel that is meant to reach the rest should be given the whole"
        hints += (Advice("give-the-base", text),)
    return replace(finding, hints=hints, check="bounds")
