"""What repro asks of child processes: to judge a case, to record one of its runs, and to try a script."""

import runpy
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from specrun.model.case import Case
from specrun.model.change import Change
from specrun.model.outcome import Finding, Kind, Outcome, Verdict
from specrun.model.settings import Settings
from specrun.model.target import GPU, Mode, Target
from specrun.pool.fork_servers import ForkServers, briefing_as_of_now
from specrun.pool.messages import CannotRun, Request, Task
from specrun.pool.runner import confirmed, expects_compile_error, needs_confirming
from specrun.pool.settings import CONFIRMING_COMPILER
from specrun.pool.slot import ChildSlot
from specrun.spec.project import Project
from specrun.subjects.context import Context
from specrun.tools.dependencies import may_keep_state
from specrun.tools.repro.script import RecordedRun, Script
from specrun.tools.repro.source import roots


class Children:
    def __init__(self, settings: Settings, project: Project) -> None:
        self.settings, self.project = settings, project
        self._servers = ForkServers(replace(settings, target=None) if settings.target == GPU else settings)
        briefing = briefing_as_of_now(settings)
        path = (*project.python_path, *briefing.path, *roots(project, Path.cwd()))
        self._briefing = replace(briefing, path=tuple(map(str, path)))
        self._slots: dict[tuple[Target, Target | None, bool], ChildSlot] = {}

    def __enter__(self) -> Self:
        self._machine = self._servers.machine.result().target
        self.target = self._slot(self._machine).child().runs_on
        self.absent_gpu = replace(CONFIRMING_COMPILER, triton=self.target.triton)
        return self

    def __exit__(self, *_: object) -> None:
        for slot in self._slots.values():
            slot.close()
        self._servers.close()

    def _slot(self, runs_on: Target, target: Target | None = None, for_scripts: bool = False) -> ChildSlot:
        """Scripts get children of their own, in which specrun has patched nothing."""
        slot = ChildSlot(self._servers.full, replace(self._briefing, runs_on=runs_on, target=target))
        return self._slots.setdefault((runs_on, target, for_scripts), slot)

    def judged(self, case: Case, seconds: float) -> tuple[Outcome, Target | None]:
        """The outcome whatever `skip` and `xfail` say; and the compiler, if that alone is its judge."""
        run = partial(self._slot(self._machine).perform, [Request(Task.RUN, case)], seconds)
        if self.target.mode is not Mode.INTERPRETER:
            return next(run()), self._machine if self.target.mode is Mode.COMPILE else None
        interpreted = None if expects_compile_error(case, self.target) else next(run())
        if interpreted and not needs_confirming(interpreted):
            return interpreted, None
        compiler = self._slot(CONFIRMING_COMPILER, self.target)
        outcome = confirmed(interpreted, next(compiler.perform([Request(Task.CONFIRM, case, interpreted)])), case)
        only_ir = case.ir and not (case.expect or case.asserts or case.raises or outcome.findings)
        by_compiler = not interpreted or only_ir or outcome.findings not in ((), interpreted.findings)
        return outcome, CONFIRMING_COMPILER if by_compiler else None

    def recorded(
        self,
        case: Case,
        outcome: Outcome,
        change: Change,
        compiler: Target | None,
        *,
        guards: bool,
        for_absent_gpu: bool,
    ) -> RecordedRun:
        """From the real run if it ends; else from one that launches nothing; else from one that makes no call."""
        real = dry = self._slot(self._machine, self.absent_gpu if for_absent_gpu else None)
        if self.target.mode is Mode.INTERPRETER and (for_absent_gpu or compiler):
            dry = self._slot(CONFIRMING_COMPILER, self.absent_gpu if for_absent_gpu else self.target)
        ends = outcome.verdict in (Verdict.PASSED, Verdict.FAILED) and not compiler
        attempts = {"launches": real if ends else None, "call": dry, "nothing": dry if case.call else None}
        record = partial(_record, change=change, findings=outcome.findings, guards=guards)
        for makes, slot in attempts.items():
            tool = partial(record, makes=makes, compiler=None if for_absent_gpu else compiler)
            if slot and isinstance(outcome := _performed(slot, case, tool), RecordedRun):
                return outcome
        raise CannotRun(f"{case.name}: {outcome.findings[0].message if outcome.findings else outcome.reason}")

    def failure_of(self, script: Script, compiler: Target | None) -> Finding | None:
        """Its code is the type of the exception that ended the script."""
        runs_on = compiler or self._machine
        tool = partial(_run_script, replace(script, runs_on=runs_on).text())
        findings = _performed(self._slot(runs_on, for_scripts=True), script.case, tool).findings
        return findings[0] if findings else None


def _performed(slot: ChildSlot, case: Case, tool: Callable[[Case, Context], Outcome]) -> Outcome:
    return next(slot.perform([Request(Task.RUN, case, tool=tool)]))


def _record(case: Case, context: Context, **how: Any) -> Outcome:
    from specrun.tools.repro.recorder import record  # it imports torch, which only a child may

    return record(case, context, **how)


def _run_script(text: str, case: Case, context: Context) -> Outcome:
    findings, patched = [], _patchable()
    spoils_process = context.runs_on.mode is Mode.GPU or may_keep_state(case)
    with tempfile.NamedTemporaryFile("w", suffix=".py", encoding="utf-8") as file:
        print(text, file=file, flush=True)
        try:
            runpy.run_path(file.name, run_name="__main__")
        except Exception as error:
            kind = type(error).__name__
            findings.append(Finding(Kind.EXCEPTION, f"{kind}: {error}".partition("\n")[0], code=kind))
            spoils_process |= not isinstance(error, AssertionError)
    return Outcome(Verdict.PASSED, tuple(findings), spoils_process=spoils_process or _patchable() != patched)


def _patchable() -> tuple[object, ...]:
    """What a script may replace for good."""
    import triton  # only a child may

    return triton.JITFunction.run, triton.runtime.Autotuner.run
