"""The way in for a function: gives its outcome, and leaves the caller's tensors and torch's state as they were."""

from dataclasses import replace
from functools import partial

import torch

from specrun.backends.doubts import beyond_doubt
from specrun.backends.protocol import Backend
from specrun.checks.explain import explain
from specrun.engine.verdict import verdict
from specrun.model.outcome import Outcome, Verdict
from specrun.model.target import Mode
from specrun.subjects.context import Context
from specrun.subjects.function.job import Job
from specrun.subjects.function.keeping import kept
from specrun.subjects.function.module import FunctionModule
from specrun.subjects.function.subject import FunctionSubject
from specrun.subjects.function.wording import in_keywords
from specrun.subjects.spec.front import outcome_of


def run_function(job: Job, context: Context, backend: Backend) -> Outcome:
    wants_gradients = torch.is_grad_enabled()
    # A tensor that is made in inference mode has no version, and cannot be changed outside it.
    with (
        torch.inference_mode(False),
        torch.set_grad_enabled(wants_gradients),
        kept([job.function, job.reference, *job.inputs.constants()]) as others,
    ):
        module = FunctionModule(job, job.outline(), context, others)
        outcome = beyond_doubt(
            lambda: outcome_of(module, context, partial(FunctionSubject, module, context), _judge, backend)
        )
    return in_keywords(outcome)


def _judge(subject: FunctionSubject) -> Outcome:
    outcome = verdict(subject, explain)
    if outcome.verdict is not Verdict.PASSED or outcome.spoils_process:
        return outcome
    compiles = ("that the kernels compile",) if subject.runs_on.mode is Mode.INTERPRETER else ()
    return replace(outcome, unchecked=(*outcome.unchecked, *subject.gaps(), *compiles))
