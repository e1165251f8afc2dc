"""Gives a launch that has run the checks that need no reference, under each of its autotune configs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from specrun.backends.triton import replaying
from specrun.backends.triton.intercepting import Intercepted
from specrun.checks import active_checks
from specrun.checks.traced.cause import in_the_trace
from specrun.engine.check import ActiveCheck
from specrun.engine.exceptions import is_out_of_memory
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.engine.verdict import verdict
from specrun.model.checks import Check, Level, Need, Stage
from specrun.model.location import place
from specrun.model.outcome import Finding, Kind, Outcome, Verdict
from specrun.model.signals import Caught, Unsupported
from specrun.subjects.launch import configs, leftovers
from specrun.subjects.launch.copies import Original
from specrun.subjects.launch.subject import LaunchSubject
from specrun.util.wording import shorten

_OF_SPECS = ("bounds", "races", "barriers", "uninitialised")
_OWN = (
    ActiveCheck(Check("uninitialised", Level.STANDARD, Stage.ONCE, Need.OUTPUTS), leftovers.check),
    ActiveCheck(Check("autotune", Level.BASIC, Stage.ONCE, Need.OUTPUTS), configs.check),
)
_STRAYS = (Kind.STRAY_READ, Kind.STRAY_WRITE)


@cache
def _checks(level: Level) -> list[ActiveCheck]:
    of_specs = [check for check in active_checks(level, ()) if check.listed.name in _OF_SPECS]
    return [*of_specs, *(check for check in _OWN if level.includes(check.listed.level))]


def _bounds(level: Level) -> list[ActiveCheck]:
    return [check for check in _checks(level) if check.listed.name == "bounds"]


def judge_launch(launch: Intercepted, originals: Sequence[Original], level: Level) -> Outcome:
    """Raises `DeviceFault` if a run on the copies does."""
    weaknesses, unchecked = list[str](), _what_marks_miss(launch, originals)
    baseline, parted = None, [part for original in originals for part in original.parted()]
    for config in replaying.configs_of(launch):
        subject = LaunchSubject(launch, originals, config, level, _checks(level), baseline)
        outcome, error = verdict(subject, _with_its_line), subject.first.error
        if not error and not outcome.findings and len(parted) > len(originals):
            outcome = _strays(LaunchSubject(launch, parted, config, level, _bounds(level), None)) or outcome
        if error and not isinstance(error, Caught):
            if baseline is None:
                return Outcome(Verdict.SKIPPED, reason=why_not(error))
            if not replaying.is_unusable(error):
                unchecked.append(f"an autotune config: {why_not(error)}")
        elif outcome.findings:
            first, *rest = (_for_a_test(finding, [*originals, *parted]) for finding in outcome.findings)
            remark = f"; under autotune config ({replaying.describe_config(config)})" if config else ""
            return replace(outcome, findings=(replace(first, message=first.message + remark), *rest))
        weaknesses += [text.partition("; ")[0] for text in outcome.weaknesses]  # the rest is advice for a spec
        unchecked += outcome.unchecked
        baseline = baseline or subject
    return Outcome(
        Verdict.PASSED, weaknesses=tuple(dict.fromkeys(weaknesses)), unchecked=tuple(dict.fromkeys(unchecked))
    )


def why_not(error: BaseException) -> str:
    if isinstance(error, Unsupported):
        return str(error)
    if is_out_of_memory(error):
        return "too large; the GPU has no room for copies of its tensors"
    return f"checking it raised {type(error).__name__}: {shorten(str(error), 200)}"


def _strays(subject: LaunchSubject) -> Outcome | None:
    outcome = verdict(subject, _with_its_line)
    return outcome if outcome.findings and outcome.findings[0].kind in _STRAYS else None


def _with_its_line(subject: Subject, run: Run, findings: list[Finding]) -> list[Finding]:
    """A guard zone shows a stray store, and the trace where it is made."""
    explained = in_the_trace(subject, run, [])
    return explained if explained and explained[0].kind in _STRAYS else findings


def _what_marks_miss(launch: Intercepted, originals: Sequence[Original]) -> list[str]:
    if replaying.has_hooks(launch) and any(original.unwritten is not None for original in originals):
        for original in originals:
            original.unwritten = None
        return ["loads of unwritten memory: the kernel has a pre-run hook, which may write it"]
    if any(original.allocation and not original.is_followed for original in originals):
        return ["loads of unwritten memory, in a tensor of bytes or small integers or one that has changed its dtype"]
    return []


def _for_a_test(finding: Finding, originals: Sequence[Original]) -> Finding:
    """With advice for someone who has no spec."""
    if finding.kind is Kind.UNINITIALISED:
        fresh = [each for each in dict.fromkeys(originals) if each.allocation and each.unwritten is not None]
        named = [each for each in fresh if finding.message.startswith((f"{each.name}[", f"{each.name}:"))]
        origins = [
            f"{each.name} is allocated at {place(each.allocation.at)}" for each in named or fresh if each.allocation
        ]
        hint = "write it first, mask the load, or allocate it with torch.zeros"
        return replace(finding, details=(*finding.details, *origins), hints=(hint,))
    if finding.kind not in _STRAYS:
        return finding
    hints = finding.hints
    if any(each.name == finding.output and each.is_part_of_more for each in originals):
        hints += (f"{finding.output} is a view; a kernel that is meant to reach the rest should be given the whole",)
    return replace(finding, hints=hints, check="bounds")
