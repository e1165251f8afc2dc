"""Every gradient that the reference has, the call has too. The check of values compares them."""

from collections.abc import Iterator

from specrun.engine import outputs
from specrun.engine.reference import Pair, Reference
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.notes import Advice
from specrun.model.outcome import Finding, Kind
from specrun.model.signals import SpecError


def check(subject: Subject, run: Run) -> Iterator[Finding]:
    reference = subject.reference(run) if subject.has_reference else None
    values = reference.values if reference else {}
    for name, got in run.gradients.items():
        key = f"{name}.grad"
        is_unused = key in values and values[key] is None
        if got is None and not is_unused:
            cause = "the backward pass gave it none" if run.cotangents else "no output of the call requires grad"
            hints = () if run.cotangents else (Advice("no-backward"),)
            yield Finding(
                Kind.MISSING, f"{key}: the gradient is missing; {cause}", key, hints=hints, code="no-gradient"
            )
    if reference and run.gradients:
        yield from _cut_from_the_graph(reference, run)
        _require_a_reference_for_each(reference, run)


def _cut_from_the_graph(reference: Reference, run: Run) -> Iterator[Finding]:
    """Both sides run backward only from the outputs that the call made differentiable, so they would agree."""
    if not run.cotangents or all(f"{name}.grad" in reference.stated for name in run.gradients):
        return
    for path, pair in reference.comparable(run).items():
        # A buffer that the call updates, such as a running mean, is not expected to be in the graph.
        should_be_in_graph = path in run.gradients or (outputs.is_result(path) and path not in run.after)
        is_cut = path in reference.differentiable and path not in run.cotangents and pair.got.is_floating_point()
        if should_be_in_graph and is_cut:
            message = f"{path}: is cut from the graph, so no gradient flows through it; its reference is differentiable"
            hint = "look for detach(), no_grad or mark_non_differentiable in the call; a reference can detach() it too"
            yield Finding(Kind.MISSING, message, path, hints=(Advice("find-detach", hint),), code="cut-from-graph")


def _require_a_reference_for_each(reference: Reference, run: Run) -> None:
    given = [f"{name}.grad" for name, got in run.gradients.items() if got is not None]
    unjudged = [key for key in given if key not in reference.values]
    if unjudged and all(isinstance(pair, Pair) and pair.fits for pair in reference.pairs(run)):
        name = unjudged[0].removesuffix(".grad")
        message = f"autograd finds no gradient of the reference for {name}"
        hint = Advice("state-gradient", facts={"name": name})
        raise SpecError(message, reference.at(next(iter(reference.values))), hints=(hint,))
