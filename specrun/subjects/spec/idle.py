"""Parts of an entry that had no say in its verdict."""

import re
from collections.abc import Iterator

from specrun.conditions.rules import applying, needing_a_binary
from specrun.engine import outputs
from specrun.engine.reference import Reference
from specrun.engine.run import Run
from specrun.model.case import Case, is_within
from specrun.model.target import Target


def idle_parts(case: Case, target: Target, run: Run, reference: Reference | None) -> Iterator[str]:
    for axis in case.unread_axes:
        if axis not in run.bound:
            yield f"the axis {axis} is never read"
    if not case.expect and not case.asserts and not needing_a_binary(case, target):
        yield "no rule of `raises` applies, and there is nothing else to check"
    if reference:
        yield from _idle_references(case, run, reference)
        yield from _idle_tolerances(case, target, reference)


def _idle_references(case: Case, run: Run, reference: Reference) -> Iterator[str]:
    leaves = [leaf for key, value in reference.values.items() for _, leaf in outputs.leaves(key, value)]
    compares_nothing = all(leaf is None for leaf in leaves) and not case.asserts
    for key, expression in case.expect.items():
        is_known_by_its_launches = reference.launched and reference.launched == run.launched
        if case.call and expression.text.split() == case.call.text.split() and not is_known_by_its_launches:
            yield f"the reference of {key} is the call itself"
        moment = r"(after\.)?" if outputs.is_result(key) and key not in run.tensors else r"after\."
        if re.fullmatch(rf"{moment}{re.escape(key)}(\.(clone|float|double|cpu)\(\))*", expression.text):
            yield f"the reference of {key} is what {key} became, so it is compared with itself"
        # A written None is a claim about the call. A function that returns None most likely worked in place.
        is_by_accident = key == "result" and not re.search(r"\bNone\b", expression.text)
        if reference.values[key] is None and (is_by_accident or compares_nothing):
            yield f"{key} and its reference are both None, so no value was compared; name a changed tensor in `expect`"


def _idle_tolerances(case: Case, target: Target, reference: Reference) -> Iterator[str]:
    """Validation knows the tensors, but not the parts of a result."""
    paths = [path for key, value in reference.values.items() for path, _ in outputs.leaves(key, value)]
    for rule in applying(case.tolerance, case, target):
        if rule.is_inherited or not rule.output or not outputs.is_result(rule.output):
            continue  # an inherited rule may be meant for another entry
        if not any(is_within(path, rule.output) for path in paths):
            yield f"the tolerance for {rule.output} applies to nothing; the outputs compared are {', '.join(paths)}"
