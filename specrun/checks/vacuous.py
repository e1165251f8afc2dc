"""The case could have failed: it compared something, with something other than itself.

A comparison of nothing beside a real one is only weak, since one entry may serve cases with and without some output.
If no real one is left, the spec is in error.
"""

from collections.abc import Iterator

import torch

from specrun.backends.launch import Launch, observing
from specrun.engine import outputs
from specrun.engine.check import Note
from specrun.engine.reference import Pair, Reference
from specrun.engine.run import Run
from specrun.engine.subject import Assertion, Subject
from specrun.model.case import Role, is_within
from specrun.model.location import Location
from specrun.model.notes import Weak, waiver
from specrun.model.outcome import Finding, Kind
from specrun.tensors import nested

_OF_SUBJECTS = ("both-none", "nothing-to-check")  # those of `idle_parts` that stand for a comparison


def check(subject: Subject, run: Run) -> Iterator[Note]:
    reference = subject.reference(run) if subject.has_reference else None
    pairs = reference.comparable(run) if reference else {}
    is_empty_by_design = any(not tensor.geometry.count for tensor in run.tensors.values())
    for path, got, want in pairs.values():
        if not got.numel() and not want.ndim and not is_empty_by_design:
            message = f"{path}: is empty, but its reference is a scalar"
            yield Finding(Kind.SHAPE, message, path, code="empty-result")
            return
    idle = list(subject.idle_parts(run))
    void = {} if is_empty_by_design else dict(_without_elements(run, pairs))
    if reference:
        void |= _compared_with_themselves(subject, run, reference)
    judged = [path for path, pair in pairs.items() if path not in void and pair.got.numel()]
    judged += [path for path, leaf in _leaves(reference) if isinstance(leaf, str)]
    asserted = [each for each in run.assertions if not each.emptiness]
    empty = [each for each in run.assertions if each.emptiness]
    judged_somehow = [*judged, *(name for each in asserted for name in each.outputs)]
    for assertion in empty:
        if assertion.is_always_true or not (judged or asserted) or _hides_an_output(assertion, judged_somehow):
            yield _error(_empty_assert(assertion), assertion.at)
            return
    reasons = [*void.values(), *(each for each in idle if isinstance(each, Weak) and each.code in _OF_SUBJECTS)]
    if reasons and not judged and not asserted:
        yield _error(reasons[0], reference.at(next(iter(void), "result")) if reference else None)
        return
    yield from idle
    yield from map(_empty_assert, empty)
    # `values` tells of what was never written. An empty mask is right where another comparison says so.
    yield from (each for each in void.values() if each.code == "own-reference")
    if not judged:
        yield from (each for each in void.values() if each.code == "empty-mask")
    if reference and reference.launched and reference.launched == run.launched and not void:
        text = "the reference launches the same kernels on the same sizes, so it may share their faults"
        yield Weak("same-kernels", text)


def _error(reason: Weak, at: Location | None) -> Finding:
    hints = (*filter(None, [reason.advice]), waiver("vacuous"))
    return Finding(Kind.SPEC, reason.text, at=at, hints=hints, code=reason.code)


def _empty_assert(assertion: Assertion) -> Weak:
    return Weak("empty-assert", f"assert: `{assertion.text}` {assertion.emptiness}, so it proves nothing")


def _hides_an_output(assertion: Assertion, judged: list[str]) -> bool:
    """Whether values chose its elements, as in `x[keep] > 0`, and nothing else says that none was the right number."""
    is_judged = any(is_within(one, other) or is_within(other, one) for one in assertion.outputs for other in judged)
    return assertion.selects and bool(assertion.outputs) and not is_judged


def _leaves(reference: Reference | None) -> list[tuple[str, object]]:
    values = reference.values if reference else {}
    return [each for key, value in values.items() for each in nested.leaves(key, value)]


def _without_elements(run: Run, pairs: dict[str, Pair]) -> Iterator[tuple[str, Weak]]:
    for path, mask in run.masks.items():
        if not mask.any():
            yield path, Weak("empty-mask", f"the mask of {path} is false everywhere, so no element was compared")
    for path, poisoned in run.poisoned.items():
        counted = run.masks.get(path)
        if path in pairs and (poisoned if counted is None else poisoned | ~counted.to(poisoned.device)).all():
            yield path, Weak("nothing-written", f"no element of {path} was written, so none was compared")


def _compared_with_themselves(subject: Subject, run: Run, reference: Reference) -> dict[str, Weak]:
    paths = list(reference.comparable(run))
    whys = {path: why for path in paths if (why := subject.why_its_own_reference(path))}
    if reference.launched and reference.launched == run.launched:
        for path in _written_by_the_same_launches(run, reference):
            whys[path] = f"the reference of {path} launches the same kernels on the same inputs"
    gradients = [path for path in paths if path not in reference.stated and outputs.is_gradient(path, run.tensors)]
    if whys and whys.keys() >= {*paths} - {*gradients}:  # then the reference runs the same backward pass too
        whys |= dict.fromkeys(gradients, next(iter(whys.values())))
    return {path: Weak("own-reference", f"{why}, so it is compared with itself") for path, why in whys.items()}


def _written_by_the_same_launches(run: Run, reference: Reference) -> list[str]:
    """A sound reference may launch them too: on rows in another order, or to learn the mask of a dropout."""
    given: list[tuple[torch.Tensor, torch.Tensor]] = []  # the very tensor, and its values before the launch

    def note(launch: Launch) -> None:
        given.extend((tensor, tensor.detach().flatten().cpu().clone()) for tensor in launch.tensors)

    with observing(note):
        values = reference.in_own_dtypes() or {}
    inputs = [each.content.flatten().cpu() for each in run.tensors.values() if each.role in (Role.IN, Role.INOUT)]
    if not all(any(_is_alike(each, before) for _, before in given) for each in inputs):
        return []
    addresses = {tensor.untyped_storage().data_ptr() for tensor, _ in given}
    strided = {path: want for path, want in values.items() if want.layout == torch.strided}
    return [path for path, want in strided.items() if want.untyped_storage().data_ptr() in addresses]


def _is_alike(one: torch.Tensor, other: torch.Tensor) -> bool:
    return one.dtype == other.dtype and torch.equal(one.contiguous().view(torch.uint8), other.view(torch.uint8))
