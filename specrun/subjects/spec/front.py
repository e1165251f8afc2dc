"""The way in for a child: loads a case, hands it to one way of judging, and lets nothing escape but an outcome."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from specrun.backends.compiler_rounding import by_the_compiler, without_blame_for_the_compiler
from specrun.backends.protocol import Backend, Depth
from specrun.backends.registry import backend_named
from specrun.checks.explain import explain
from specrun.conditions.rules import needing_a_binary
from specrun.engine import compiled
from specrun.engine.verdict import verdict
from specrun.model.case import Case
from specrun.model.change import Change
from specrun.model.outcome import Outcome, Verdict
from specrun.model.signals import Unsupported
from specrun.model.target import Mode
from specrun.subjects.context import Context, HelpWanted
from specrun.subjects.executor.outcome import outcome_of
from specrun.subjects.replacements import torch_as_it_came
from specrun.subjects.spec.helping import Helped, Offer, help_with
from specrun.subjects.spec.module import CaseModule
from specrun.subjects.spec.subject import SpecSubject
from specrun.util.progress import on_the_clock


def run_case(case: Case, context: Context) -> Outcome:
    if context.runs_on.mode is Mode.COMPILE:
        return _outcome(case, context, Depth.COMPILE, compiled.compile_only)
    judge = partial(_verdict, on_the_clock())
    return without_blame_for_the_compiler(lambda: judge_case(case, context, judge))


def _verdict(started: float, subject: SpecSubject) -> Outcome:
    call_helpers = subject.context.call_helpers
    if call_helpers is None or by_the_compiler.is_left_out:  # helpers would not leave it out
        return verdict(subject, explain)

    def call(offer: Offer, helpers: int) -> None:
        call_helpers(HelpWanted(subject.case, partial(_help, offer), helpers, offer.folder))

    return verdict(subject, explain, Helped(subject, call, started).outcome_under)


def _help(offer: Offer, case: Case, context: Context) -> Outcome:
    if not offer.folder.exists():  # the case has ended before any child was idle
        return Outcome(Verdict.SKIPPED)
    return judge_case(case, context, partial(help_with, offer))


def judge_case(case: Case, context: Context, judge: Callable[[SpecSubject], Outcome]) -> Outcome:
    """For tools that run a case's kernels, and judge them in a way of their own."""
    return _outcome(case, context, Depth.RUN, judge)


def confirm_case(case: Case, context: Context, interpreted: Outcome | None) -> Outcome:
    """Lets the compiler judge a case of a run in the interpreter."""
    depth = Depth.COMPILE if needing_a_binary(case, context.target) else Depth.TYPE_CHECK
    confirmed = _outcome(case, context, depth, lambda subject: compiled.confirm(subject, case, interpreted))
    return confirmed if interpreted is None else compiled.together(case, interpreted, confirmed)


def locate_fault(case: Case, context: Context, faulted: Outcome) -> Outcome:
    """Repeats the run that lost the GPU with all its launches traced, which withholds a stray access."""
    change = faulted.findings[0].change or Change()

    return judge_case(case, context, lambda subject: subject.failure_by_strays(change) or Outcome(Verdict.PASSED))


def compile_case_ahead(case: Case, context: Context) -> Outcome:
    def compile_only(subject: SpecSubject) -> Outcome:
        subject.run(Change())
        return Outcome(Verdict.COMPILED)

    with suppress(Exception, Unsupported):  # a backend that cannot be loaded is for the run itself to report
        if not backend_named(case.backend).compiles_ahead:
            return Outcome(Verdict.COMPILED)
    return _outcome(case, context, Depth.COMPILE_AHEAD, compile_only)


def _outcome(case: Case, context: Context, depth: Depth, judge: Callable[[SpecSubject], Outcome]) -> Outcome:
    if case.level:
        context = replace(context, settings=replace(context.settings, level=case.level))
    module = CaseModule(case, context)

    @contextmanager
    def loaded(backend: Backend) -> Iterator[SpecSubject]:
        with module.loaded(context, backend), torch_as_it_came():
            yield SpecSubject(case, context, module, backend, depth)

    outcome = outcome_of(case, context, loaded, judge, module.locate)
    return replace(outcome, kernel_file=module.file if case.sources else None)
