"""One case as a script that needs nothing of specrun: it replays the run that failed, or else the first."""

import re
from dataclasses import replace
from pathlib import Path

from specrun.backends.registry import can
from specrun.conditions.rules import outcome_by_skip
from specrun.model.backends import Ability
from specrun.model.case import Case
from specrun.model.change import Change, Fill, Filling
from specrun.model.outcome import Kind, Outcome, Verdict
from specrun.model.settings import Settings
from specrun.model.target import GPU, Mode
from specrun.pool.messages import CannotRun
from specrun.spec.project import Project
from specrun.tools.repro.children import Children
from specrun.tools.repro.script import Script
from specrun.tools.repro.source import RANDOM, search_path, users_source

PATIENCE = 30.0  # seconds, for a case that was never meant to run here
NO_GPU = "there is no GPU here, so a fault that only a GPU shows may lie in another run than this script's"
NARROW = "Triton's own interpreter miscomputes bfloat16 and float8, so trust this script only on a GPU"
_MAY_END_A_SCRIPT = (Kind.EXCEPTION, Kind.FAULT, Kind.MISSING, Kind.STRAY_READ, Kind.STRAY_WRITE)


def reproduce(case: Case, title: str, settings: Settings, project: Project, *, guards: bool = True) -> Script:
    """Raises `CannotRun` if no script can be written."""
    with Children(settings, project) as children:
        return script_of(case, title, children, guards=guards)


def script_of(case: Case, title: str, children: Children, *, guards: bool = True) -> Script:
    if not can(case.backend, Ability.PLAIN_JIT):
        raise CannotRun(f"{case.name} has the backend {case.backend}, and repro writes scripts only for triton")
    asked, here = children.settings.target, children.target
    skipped = outcome_by_skip(case, here)
    is_for_gpus = not asked and skipped and not outcome_by_skip(case, children.absent_gpu)
    lacks_gpu = here.mode is Mode.INTERPRETER and bool(asked == GPU or is_for_gpus)
    if lacks_gpu and skipped:
        outcome, compiler = skipped, None
    else:
        outcome, compiler = children.judged(case, PATIENCE if lacks_gpu or skipped else case.timeout)
    if (lacks_gpu or skipped) and outcome.verdict in (Verdict.TIMEOUT, Verdict.ERROR):
        outcome = Outcome(Verdict.SKIPPED)
    seed, path = case.seed_under(children.settings.seed), search_path(case, children.project, Path.cwd())
    notes: tuple[str, ...]
    runs_on, notes = (GPU, (NO_GPU,)) if lacks_gpu else (compiler or asked, ())
    if (
        here.mode is Mode.INTERPRETER
        and not lacks_gpu
        and not compiler
        and re.search("bf16|bfloat16|float8(?!_e8m0)", repr(case))
    ):
        notes = (NARROW,)
    if not runs_on and RANDOM.search(f"{users_source(case)} {case.args} {case.call}"):
        runs_on = here  # another device would draw other numbers than the reference saw

    def replaying(change: Change) -> Script:
        recording = children.recorded(case, outcome, change, compiler, guards=guards, for_absent_gpu=lacks_gpu)
        return Script(case, title, outcome, recording, seed, runs_on, path, notes=notes)

    finding = outcome.findings[0] if outcome.findings else None
    change = (finding and finding.change) or Change()
    script = replaying(change)
    if outcome.verdict in (Verdict.TIMEOUT, Verdict.SKIPPED) or (lacks_gpu and compiler):
        return script
    if (beyond := script.recording.needs_a_gpu_for) and here.mode is Mode.INTERPRETER and not compiler:
        return replace(script, runs_on=GPU).noting(f"the script needs a GPU: Triton's interpreter cannot run {beyond}")
    # Only running the script shows whether it sees what specrun found, whichever check that was.
    failure = None if change.traced else children.failure_of(script, compiler)
    if not finding:
        return script.noting(f"the case passes, but its script fails here: {failure.message}") if failure else script
    if failure:
        is_alike = failure.code == "AssertionError" or finding.kind in _MAY_END_A_SCRIPT
        return (
            script if is_alike else script.noting(f"the script fails here, but not as the case does: {failure.message}")
        )
    if guards and not change.traced and not compiler:  # a maximum drops a stray NaN, but not the highest value
        for fill in (Fill.HIGH, Fill.LOW):
            if children.failure_of(other := replaying(replace(change, filling=Filling(fill, fill))), None):
                return other
    check = f"specrun's check '{finding.check}'" if finding.check else "specrun"
    unseen = f"this script cannot see what specrun found, and only {check} can judge it: {finding.message}"
    return replace(script, unseen=unseen).noting(unseen)
