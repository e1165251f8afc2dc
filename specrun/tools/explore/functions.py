"""Explores a function that was given to `specrun.check`.

The search takes a case, so the function's inputs are written as one: each size that occurs in them is an axis, shared
by all the dimensions and arguments that have it. A neighbour of that case is then turned back into inputs.
"""

import math
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from specrun.engine.run import Run
from specrun.model.case import Expression, Role, TensorSpec
from specrun.model.exploring import EXPLORE_CHECK, Move
from specrun.model.notes import Advice
from specrun.model.outcome import Outcome, Verdict
from specrun.pool.in_caller import function_outcome
from specrun.search.budget import TimeBudget
from specrun.search.explorer import Explorer, Visit
from specrun.search.neighbours import Neighbour
from specrun.search.planting import GIVEN
from specrun.search.sightings import Sighting
from specrun.search.steps import Route, neighbour_at, waiving_names
from specrun.subjects.function.inputs import Inputs, why_it_keeps_its_values
from specrun.subjects.function.job import FunctionJob
from specrun.subjects.function.subject import FunctionSubject
from specrun.subjects.spec.declared import as_dtype, as_geometry
from specrun.tensors.convert import bits_of
from specrun.tensors.values import Generators, fitted
from specrun.tools.explore.clues import ClueReader
from specrun.tools.explore.judging import VisitJudge, level_for, surveyed
from specrun.util.python import as_tuple

LONGEST_LIST = 64  # of the starts of sequences


def explored(
    job: FunctionJob, outcome: Outcome, seconds: float | None, keep_error: Callable[[BaseException], None]
) -> tuple[FunctionJob, Outcome]:
    """The job that the last outcome is of, and that outcome."""
    if outcome.verdict is not Verdict.PASSED or outcome.spoils_process:
        return job, outcome
    terrain = _Function(job, keep_error)
    budget = TimeBudget(seconds, searches=1)
    with budget.spending(budget.next_seconds()) as share:
        explorer = Explorer(terrain, share, seed=0)
        found = explorer.run()
    if not found:
        unchecked = (*outcome.unchecked, *explorer.gaps)
        return job, replace(outcome, unchecked=unchecked, explored=explorer.explored, spoils_process=terrain.is_spoilt)
    neighbour = neighbour_at(terrain.case, (*found.base, *found.path))
    values = {name: fields["values"] for name, fields in neighbour.tensors.items() if "values" in fields}
    hints = [Advice("list-neighbour", f"the input: {name} is {text}") for name, text in values.items()]
    hints += [Advice("rule-out-neighbour", f"if it need not be right there: waive='{found.path[-1].move}'")]
    return terrain.job_of(neighbour), replace(found.reported(hints), explored=explorer.explored)


class _Function:
    usual_values = GIVEN

    def __init__(self, job: FunctionJob, keep_error: Callable[[BaseException], None]) -> None:
        self._job, self._keep_error, self.is_spoilt = job, keep_error, False
        inputs = job.inputs
        self._given = dict(zip(inputs.parameters, inputs.given, strict=True))
        self._tensors = {name: each.detach().cpu() for name, each in inputs.tensors.items()}
        kept = {size for name, each in self._tensors.items() if self._keeps_its_size(name) for size in each.shape}
        sizes = {size for each in self._tensors.values() for size in each.shape if size > 1} - kept
        scalars = {name: each for name, each in self._given.items() if type(each) in (bool, int, float, str)}
        # An argument that equals a size is taken for it.
        self._axis_of = {size: f"size_{size}" for size in sizes}
        self._axis_of |= {each: name for name, each in scalars.items() if type(each) is int and each in sizes}
        axes = {name: each for name, each in scalars.items() if not self._is_a_size(each)}
        axes |= {name: size for size, name in sorted(self._axis_of.items())}
        names = {id(tensor): name for name, tensor in inputs.tensors.items()}
        listed = (name if name in axes else names.get(id(each), "...") for name, each in self._given.items())
        self._arguments = f"({', '.join(listed)})"
        self.case = replace(
            job.outline(),
            axes=axes,
            tensors=tuple(map(self._declared, self._tensors)),
            call=Expression(f"function{self._arguments}", job.at),
        )

    def _is_a_size(self, value: object) -> bool:
        return type(value) is int and value in self._axis_of

    def _keeps_its_size(self, name: str) -> bool:
        """Values that are drawn from among its own would not keep its rule."""
        tensor = self._tensors[name]
        if name in self._job.fixed:
            return True
        if tensor.is_floating_point():
            return why_it_keeps_its_values(tensor, is_a_number=False) is not None
        return tensor.dtype == torch.bool or (tensor.numel() > 2 and bool((tensor.flatten().long().diff() >= 0).all()))

    def _declared(self, name: str) -> TensorSpec:
        tensor, at = self._tensors[name], self._job.at
        shape = as_tuple([self._axis_of.get(size, str(size)) for size in tensor.shape])
        values = None
        if name in self._job.fixed:
            pass
        elif self._keeps_its_size(name):
            is_a_list = tensor.ndim == 1 and len(tensor) <= LONGEST_LIST and not tensor.is_floating_point()
            values = Expression(repr(tensor.long().tolist()), at) if is_a_list and tensor.dtype != torch.bool else None
        elif not tensor.is_floating_point() or (tensor.double() >= 0).all():  # as labels and probabilities are
            values = Expression(GIVEN, at)
        dtype, layout = Expression(str(tensor.dtype), at), Expression("'contiguous'", at)
        grad = Expression("True", at) if name in self._job.differentiated else None
        return TensorSpec(name, at, Expression(shape, at), dtype, layout, Role.IN, values, grad)

    def allows(self, path: Route, neighbour: Neighbour) -> bool:
        return not self.is_spoilt and {EXPLORE_CHECK, *waiving_names(path)}.isdisjoint(self._job.waived)

    def outcomes(self, visits: Sequence[Visit]) -> Generator[Outcome, None, None]:
        return (self._outcome(visit) for visit in visits)

    def _outcome(self, visit: Visit) -> Outcome:
        if self.is_spoilt:
            return Outcome(Verdict.SKIPPED, reason="the GPU takes no more work")
        if risk := self._risk_to_the_gpu(visit):
            return Outcome(Verdict.SKIPPED, reason=f"{risk} could cost this process its GPU")
        try:
            job = self.job_of(visit.neighbour)
        except (ValueError, RuntimeError):  # two steps do not fit together, as a tie and a longer dimension
            return Outcome(Verdict.SKIPPED)
        on_the_host = visit.start is not None and visit.start.reference_device == "cpu"
        job = replace(job, level=level_for(visit, job.level), configs=visit.configs, may_assert_on_gpu=on_the_host)
        judge = VisitJudge(visit, partial(self._described, visit))
        outcome = function_outcome(job, self._keep_error, judge.outcome)
        self.is_spoilt = outcome.spoils_process
        return outcome

    def _risk_to_the_gpu(self, visit: Visit) -> str:
        if self._job.inputs.device is None or visit.start is None:
            return ""
        moves = {step.move for step in visit.path}
        has_integers = not all(each.is_floating_point() for each in self._tensors.values())
        if has_integers and visit.start.reference_device != "cpu" and moves - {Move.LAYOUT, Move.DTYPE}:
            return "a bad index in a reference that does not work on the host"
        return "an offset that overflows int32" if Move.FAR in moves else ""

    def _described(self, visit: Visit, subject: FunctionSubject, seen: Sighting, first: Run | None) -> Sighting:
        if visit.start:
            return seen
        axes = {**self.case.axes, **visit.neighbour.axes}
        reader = ClueReader(self._tensors, axes)
        names = {"function": self._job.function, "reference": self._job.reference}
        reader.read_both(f"function{self._arguments}", [f"reference{self._arguments}"], names)
        if any(isinstance(each, torch.nn.Module) for each in names.values()):  # which takes no `partial`
            reader.clues.defaults = {}
        given = frozenset(self._given.keys() & axes.keys())
        survey = surveyed(subject, reader.clues, axes)
        survey = replace(survey, in_shapes=frozenset(self._axis_of.values()), in_reference=given, in_call=given)
        return replace(seen, survey=survey)

    def job_of(self, neighbour: Neighbour) -> FunctionJob:
        job, axes = self._job, {**self.case.axes, **neighbour.axes}
        contents: dict[str, torch.Tensor] = {}
        layouts = {}
        # A tie reads another input, so those with new values come last.
        for spec in sorted(self.case.tensors, key=lambda spec: "values" in neighbour.tensors.get(spec.name, {})):
            fields = neighbour.tensors.get(spec.name, {})
            shape = _evaluated(fields.get("shape", spec.shape.text), axes)
            contents[spec.name] = self._content(spec.name, shape, fields, contents)
            if layout := fields.get("layout"):
                layouts[spec.name] = as_geometry(shape, layout if isinstance(layout, str) else _evaluated(layout, axes))
        tensors = [
            given if contents[name] is self._tensors[name] else contents[name].to(given.device)
            for name, given in job.inputs.tensors.items()
        ]
        omitted = [
            tensor for name, tensor in zip(job.inputs.tensors, tensors, strict=True) if name in neighbour.omitted
        ]
        given = []
        for name, value in zip(job.inputs.parameters, job.inputs.with_tensors(tensors), strict=True):
            value = axes[self._axis_of[value]] if self._is_a_size(value) else axes.get(name, value)
            given.append(None if any(value is each for each in omitted) else value)
        function, reference = job.function, job.reference
        if neighbour.keywords:
            function, reference = (partial(each, **neighbour.keywords) for each in (function, reference))
        inputs = Inputs(given, (job.function, job.reference))
        return replace(job, function=function, reference=reference, inputs=inputs, layouts=layouts, redraw=None)

    def _content(self, name: str, shape: tuple[int, ...], fields: Any, others: dict[str, torch.Tensor]) -> torch.Tensor:
        content = self._tensors[name]
        if shape != content.shape:
            if not content.numel():
                raise ValueError(f"{name} has no values to draw from")
            content = _drawn_from(content, math.prod(shape), np.random.default_rng([*name.encode()])).view(shape)
        dtype = as_dtype(fields.get("dtype", content.dtype))
        if isinstance(values := fields.get("values"), str):
            names = {"torch": torch, "inf": math.inf, "given": lambda: content, **others}
            values = eval(values, names | {"arange": Generators(name, shape, dtype, 0).arange})  # specrun's own text
        return content.to(dtype) if values is None else fitted(values, shape, dtype).contiguous()


def _drawn_from(given: torch.Tensor, count: int, random: np.random.Generator) -> torch.Tensor:
    """Integers that are all different may be places to store to, so they stay different, and a permutation one."""
    flat = given.flatten()
    is_distinct = flat.dtype in (torch.int32, torch.int64) and len(flat) > 2 and bool(flat.sort().values.diff().all())
    if is_distinct and (int(flat.min()), int(flat.max())) == (0, len(flat) - 1):
        return torch.from_numpy(random.permutation(count)).to(given)
    if is_distinct and count > len(flat):
        raise ValueError("there are too few different values to draw from")
    chosen = random.choice(len(flat), count, replace=False) if is_distinct else random.integers(len(flat), size=count)
    return bits_of(flat)[torch.from_numpy(chosen)].view(given.dtype)


def _evaluated(sizes: Any, axes: dict[str, object]) -> tuple[int, ...]:
    """Of a shape or of strides, which specrun wrote in terms of the axes."""
    return tuple(eval(sizes if isinstance(sizes, str) else as_tuple(list(map(str, sizes))), dict(axes)))
