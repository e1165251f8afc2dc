"""A function as a subject: the case that a spec would have for it, on the caller's own values."""

from collections.abc import Iterator
from dataclasses import asdict, replace

import numpy as np
import torch

from specrun.backends.protocol import Backend, Depth
from specrun.engine.run import Run
from specrun.model.case import Argument, Case, Expression, Role, TensorSpec, ToleranceRule
from specrun.model.change import Change
from specrun.subjects.context import Context
from specrun.subjects.function.job import Job
from specrun.subjects.function.module import FunctionModule
from specrun.subjects.function.rehearsal import Rehearsal, rehearse
from specrun.subjects.spec.launcher import Launcher
from specrun.subjects.spec.observed import ObservedSubject
from specrun.subjects.spec.scope import Names
from specrun.tensors.convert import bits_of
from specrun.tensors.operand import Operand
from specrun.tensors.probed import stored_part


class _GivenValues(Launcher):
    module: FunctionModule

    def draw(self, seed: int, spec: TensorSpec, tensor: Operand, names: Names) -> torch.Tensor:
        """Another seed gives an open input other values, drawn from among the given ones, which are valid."""
        given = stored_part(self.module.job.inputs.tensors[spec.name].detach(), tensor.geometry)
        values = given.to("cpu", tensor.dtype, copy=True, memory_format=torch.contiguous_format)
        if spec.values is None and seed != self.case.seed_under(self.context.settings.seed) and values.numel():
            chosen = np.random.default_rng([seed, *spec.name.encode()]).integers(values.numel(), size=values.numel())
            others = bits_of(values).flatten()[torch.from_numpy(chosen)].view(values.shape)
            if torch.equal(others, bits_of(values)):
                return super().draw(seed, spec, tensor, names)
            values = others.view(values.dtype)
        return values.expand(tensor.geometry.shape)


class FunctionSubject(ObservedSubject):
    launcher_type = _GivenValues

    def __init__(self, module: FunctionModule, context: Context, backend: Backend) -> None:
        self._module, self._rehearsal = module, rehearse(module, context.device)
        super().__init__(_case(module.job, self._rehearsal), context, module, backend, Depth.RUN)

    def foresee(self, change: Change, like: Run) -> Run:
        """A device-side assert would spoil the caller's own process, so the reference gets a probe's values first."""
        run = super().foresee(change, like)
        if self.context.device.type != "cpu":
            self.reference(run)
        return run

    def gaps(self) -> Iterator[str]:
        """What the same function in a spec would have been checked for."""
        job = self._module.job
        yield from job.inputs.gaps()
        if job.upcast and not self._rehearsal.upcast:
            yield "against a reference in 64 bits: it fails on such inputs, so it ran in their own dtypes"
        if self._module.has_other_leaves and torch.is_grad_enabled():
            yield "the gradients of tensors that are no inputs, such as a module's parameters"
        if self.makes("second-call") and not job.inputs.tensors:
            yield "probes: no tensor is among its inputs"
        if self.makes("second-call"):
            for name, tensor in job.inputs.tensors.items():
                if name not in job.fixed and (why := _why_it_keeps_its_values(tensor)):
                    yield f"probes of {name}: {why}"


def _case(job: Job, rehearsal: Rehearsal) -> Case:
    tensors = ", ".join(job.inputs.tensors)
    reference = f"_reference(_state, {tensors})"
    expect = {name: f"({reference}, {name})[1]" for name in rehearsal.updated}
    if not (rehearsal.returns_none and expect):
        expect = {"result": reference} | expect
    numbers = {key: value for key, value in asdict(job.tolerance).items() if key != "exact" and value is not None}
    stated = {key: Expression(repr(float(value)), job.at) for key, value in numbers.items()}
    return replace(
        job.outline(),
        axes={},
        call=Expression(f"_function({tensors})", job.at),
        tensors=tuple(_tensor(job, name, name in rehearsal.updated) for name in job.inputs.tensors),
        args=(Argument(("_state",), Expression("_module_state", job.at)),),
        expect={output: Expression(text, job.at) for output, text in expect.items()},
        upcast=rehearsal.upcast,
        tolerance=(ToleranceRule(at=job.at, numbers=stated, exact=bool(job.tolerance.exact)),),
        guard_allocations=job.guard_allocations,
    )


def _tensor(job: Job, name: str, is_updated: bool) -> TensorSpec:
    tensor = job.inputs.tensors[name]
    is_open = name not in job.fixed and not _why_it_keeps_its_values(tensor)
    return TensorSpec(
        name,
        job.at,
        shape=Expression(repr(tuple(tensor.shape)), job.at),
        dtype=Expression(str(tensor.dtype), job.at),
        layout=Expression(f"_geometries[{name!r}]", job.at),
        role=Role.INOUT if is_updated else Role.IN,
        values=None if is_open else Expression("...", job.at),  # the launcher has them
        grad=Expression(repr(tensor.requires_grad and torch.is_grad_enabled()), job.at),
    )


def _why_it_keeps_its_values(tensor: torch.Tensor) -> str | None:
    if not tensor.is_floating_point():
        return "integers may be indices or lengths, so they keep their values"
    values = tensor.detach() if tensor.itemsize > 1 else tensor.detach().float()
    is_one, is_zero = values == 1, values == 0
    if values.isinf().any() or (is_one.any() and is_zero.any() and (is_one | is_zero).all()):
        return "it looks like a mask, so it keeps its values"
    return None
