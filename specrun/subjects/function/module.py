"""The names that a function's case uses, where a spec's case has its setup."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch

from specrun.backends import Backend
from specrun.model.case import Case
from specrun.subjects.context import Context
from specrun.subjects.function.inputs import geometry_of
from specrun.subjects.function.job import Job
from specrun.subjects.function.keeping import OtherLeaves, leaves_behind
from specrun.subjects.spec.module import CaseModule


class FunctionModule(CaseModule):
    def __init__(self, job: Job, case: Case, context: Context, others: OtherLeaves) -> None:
        super().__init__(case, context)
        self.job, self._others = job, others
        self.has_other_leaves = False
        self._default_device = torch.get_default_device()
        # Only searched for the name of a 16-bit dtype.
        dtypes = [str(each) for each in job.inputs.constants() if isinstance(each, torch.dtype | str)]
        self.text = "\n".join([_source(job.function), _source(job.reference), *dtypes])
        self.names = {
            "torch": torch,
            "_function": self._function,
            "_reference": self.reference,
            "_geometries": {name: geometry_of(tensor) for name, tensor in job.inputs.tensors.items()},
            "_module_state": _state_of(job.reference),
        }

    @contextmanager
    def loaded(self, context: Context, backend: Backend) -> Iterator[None]:
        try:
            backend.begin_case(context.runs_on)
            # specrun makes its own tensors on the host, whatever the caller's default is.
            with nullcontext() if self._default_device.type == "cpu" else torch.device("cpu"):
                yield
        finally:
            backend.end_case(self.name)

    def _function(self, *tensors: torch.Tensor) -> Any:
        with nullcontext() if self._default_device.type == "cpu" else self._default_device:
            result = self.job.function(*self.job.inputs.with_tensors(tensors))
        leaves = leaves_behind(result, tensors)
        self._others.set_aside(leaves)
        self.has_other_leaves |= bool(leaves)
        return result

    def reference(self, state: dict[str, torch.Tensor], *tensors: torch.Tensor) -> Any:
        """A module gets its parameters as it gets its inputs: copied, widened, and on their device."""
        reference, inputs = self.job.reference, self.job.inputs.with_tensors(tensors)
        if isinstance(reference, torch.nn.Module):
            result = torch.func.functional_call(reference, state, inputs)
        else:
            result = reference(*inputs)
        self._others.set_aside(leaves_behind(result, tensors))
        return result


def _state_of(reference: object) -> dict[str, torch.Tensor]:
    if not isinstance(reference, torch.nn.Module):
        return {}
    return {name: each.detach().clone() for name, each in (*reference.named_parameters(), *reference.named_buffers())}


def _source(function: Callable[..., Any]) -> str:
    try:
        return inspect.getsource(type(function) if isinstance(function, torch.nn.Module) else function)
    except (OSError, TypeError):
        return ""
