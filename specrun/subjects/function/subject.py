"""A function as a subject, on the caller's own values."""

from collections.abc import Iterator
from functools import cached_property

from specrun.backends.protocol import Backend, Depth
from specrun.compare.tolerance import Tolerance
from specrun.engine.run import Run
from specrun.engine.subject import Freedom
from specrun.model.change import Change
from specrun.model.notes import Advice, NotChecked, Weak
from specrun.subjects.context import Context
from specrun.subjects.executor.subject import ExecutedSubject
from specrun.subjects.function.definition import FunctionDefinition
from specrun.subjects.function.job import FunctionJob
from specrun.subjects.function.keeping import OtherLeaves
from specrun.tensors import nested
from specrun.tensors.layouts import geometry


class FunctionSubject(ExecutedSubject):
    def __init__(self, job: FunctionJob, others: OtherLeaves, context: Context, backend: Backend, depth: Depth) -> None:
        self._job, case = job, job.outline()
        self.shuffles_values = job.redraw is None
        self._definition = FunctionDefinition(job, backend, others, context, case.seed_under(context.settings.seed))
        super().__init__(case, self._definition, context, backend, depth)

    def stated_tolerance(self, output: str, run: Run) -> Tolerance:
        return self._job.tolerance

    @cached_property
    def freedom(self) -> Freedom:
        inputs = {name: tensor.geometry for name, tensor in self.tensors.items() if tensor.geometry.count}
        open_ones = tuple(name for name in inputs if name in self._definition.open)
        contiguous = tuple(name for name, each in inputs.items() if each == geometry(each.shape, "contiguous"))
        fixed = tuple(name for name in inputs if name in self._job.fixed and self.tensors[name].dtype.is_floating_point)
        return Freedom(values=open_ones, unused=open_ones, layouts=contiguous, stated=fixed)

    def foresee(self, change: Change, like: Run) -> Run:
        """A device-side assert would spoil the caller's own process, so the reference gets a probe's values first."""
        run = super().foresee(change, like)
        if self.context.device.type != "cpu":
            self.reference(run)
        return run

    def why_its_own_reference(self, output: str) -> str | None:
        return "the reference is the function itself" if self._job.reference == self._job.function else None

    def idle_parts(self, run: Run) -> Iterator[Weak]:
        values = self.reference(run).values
        if "result" in values and all(leaf is None for _, leaf in nested.leaves("", values["result"])):
            text = "result and its reference are both None, so no value was compared"
            yield Weak("both-none", text, Advice("expect-the-update"))

    def gaps(self) -> Iterator[NotChecked]:
        """What the same function in a spec would have been checked for."""
        job, definition = self._job, self._definition
        yield from job.inputs.gaps()
        if job.upcast and not definition.upcast:
            text = "against a reference in 64 bits: it fails on such inputs, so it ran in their own dtypes"
            yield NotChecked("not-upcast", text, check="values")
        if not self.makes("second-call"):
            return
        if not job.inputs.tensors:
            yield NotChecked("no-inputs", "probes: no tensor is among its inputs", check="second-call")
        for name, why in definition.why_kept.items():
            yield NotChecked("fixed-values", f"probes of {name}: {why}", check="second-call")
