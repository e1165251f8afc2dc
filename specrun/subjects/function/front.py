"""The way in for a function: gives its outcome, and leaves the caller's tensors and torch's state as they were."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from specrun.backends.compiler_rounding import without_blame_for_the_compiler
from specrun.backends.protocol import Backend, Depth
from specrun.checks.explain import explain
from specrun.engine import compiled
from specrun.engine.verdict import verdict
from specrun.model.outcome import Outcome, Verdict
from specrun.subjects.context import Context
from specrun.subjects.executor.outcome import outcome_of
from specrun.subjects.function.deadline import deadline
from specrun.subjects.function.job import FunctionJob
from specrun.subjects.function.keeping import kept
from specrun.subjects.function.subject import FunctionSubject
from specrun.subjects.replacements import torch_as_it_came

# It is given a way to load the function anew and hand it to a judge, and makes the outcome in a way of its own.
Judging = Callable[[Callable[[Callable[[Any], Outcome]], Outcome]], Outcome]


def run_function(job: FunctionJob, context: Context, backend: Backend, judging: Judging | None = None) -> Outcome:
    judged = partial(_outcome, job, context, backend, Depth.RUN)
    return judging(judged) if judging else without_blame_for_the_compiler(lambda: judged(_judge))


def confirm_function(job: FunctionJob, context: Context, backend: Backend, interpreted: Outcome) -> Outcome:
    """Lets the compiler judge a function that has run in the interpreter."""
    case = job.outline()
    confirmed = _outcome(
        job, context, backend, Depth.TYPE_CHECK, lambda each: compiled.confirm(each, case, interpreted)
    )
    return compiled.together(case, interpreted, confirmed)


def _outcome(
    job: FunctionJob, context: Context, backend: Backend, depth: Depth, judge: Callable[[FunctionSubject], Outcome]
) -> Outcome:
    @contextmanager
    def loaded(backend: Backend) -> Iterator[FunctionSubject]:
        try:
            backend.begin_case(context.runs_on)
            # specrun makes its own tensors on the host, whatever the caller's default is.
            with nullcontext() if job.default_device.type == "cpu" else torch.device("cpu"), deadline(job.timeout):
                yield FunctionSubject(job, others, context, backend, depth)
        finally:
            backend.end_case("")

    wants_gradients = torch.is_grad_enabled()
    # A tensor that is made in inference mode has no version, and cannot be changed outside it.
    with (
        torch_as_it_came(),
        torch.inference_mode(False),
        torch.set_grad_enabled(wants_gradients),
        kept([job.function, job.reference, *job.inputs.constants()]) as others,
    ):
        return outcome_of(job.outline(), context, loaded, judge, backend=backend)


def _judge(subject: FunctionSubject) -> Outcome:
    outcome = verdict(subject, explain)
    if outcome.verdict is not Verdict.PASSED or outcome.spoils_process:
        return outcome
    return replace(outcome, unchecked=(*outcome.unchecked, *subject.gaps()))
