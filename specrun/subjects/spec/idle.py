"""Parts of an entry that had no say in its verdict."""

import re
from collections.abc import Collection, Iterator

from specrun.conditions.rules import applying, needing_a_binary
from specrun.engine import outputs
from specrun.engine.reference import Reference
from specrun.engine.run import Run
from specrun.model.case import Case, Part, is_within
from specrun.model.notes import Advice, Weak
from specrun.model.outcome import Finding, Kind
from specrun.model.target import Target
from specrun.tensors import nested
from specrun.util.python import free_names


def idle_parts(case: Case, target: Target, run: Run, reference: Reference | None) -> Iterator[Weak | Finding]:
    for axis in case.unread_axes:
        if axis not in run.bound:
            yield Weak("unread-axis", f"the axis {axis} is never read")
    if not case.expect and not case.asserts and not needing_a_binary(case, target):
        yield Weak("nothing-to-check", "no rule of `raises` applies, and there is nothing else to check")
    if reference:
        yield from _idle_references(case, reference)
        yield from _idle_tolerances(case, target, reference)


def why_its_own_reference(case: Case, path: str, run_has: Collection[str]) -> str | None:
    """`run_has` are the names of the tensors, one of which may be `result`."""
    key = next((key for key in case.expect if is_within(path, key)), None)
    if key is None:
        return None
    expression = case.expect[key]
    text = (expression.whole if isinstance(expression, Part) else expression).text
    if case.call and text.split() == case.call.text.split():
        return f"the reference of {key} is the call itself"
    moment = r"(after\.)?" if outputs.is_result(key) and key not in run_has else r"after\."
    if re.fullmatch(rf"{moment}{re.escape(key)}(\.(clone|float|double|cpu)\(\))*", text):
        return f"the reference of {key} is what {key} became"
    return None


def _idle_references(case: Case, reference: Reference) -> Iterator[Weak]:
    leaves = [leaf for key, value in reference.values.items() for _, leaf in nested.leaves(key, value)]
    compares_nothing = all(leaf is None for leaf in leaves) and not case.asserts
    for key, expression in case.expect.items():
        # A written None is a claim about the call. A function that returns None most likely worked in place.
        is_by_accident = key == "result" and not re.search(r"\bNone\b", expression.text)
        if reference.values[key] is None and (is_by_accident or compares_nothing):
            text = f"{key} and its reference are both None, so no value was compared"
            yield Weak("both-none", text, Advice("expect-the-update"))


def _idle_tolerances(case: Case, target: Target, reference: Reference) -> Iterator[Weak | Finding]:
    """Validation knows the tensors, but not the parts of a result."""
    paths = [path for key, value in reference.values.items() for path, _ in nested.leaves(key, value)]
    for rule in applying(case.tolerance, case, target):
        if rule.is_inherited or not rule.output or not outputs.is_result(rule.output):
            continue  # an inherited rule may be meant for another entry
        if not any(is_within(path, rule.output) for path in paths):
            text = f"the tolerance for {rule.output} applies to nothing; the outputs compared are {', '.join(paths)}"
            # Where the reference reads an axis, another case of the entry may have that part.
            may_vary = any(free_names(each.text) & case.axes.keys() for each in case.expect.values())
            hint = Advice("narrow-tolerance", "correct its `output`, or give it a `when`")
            finding = Finding(Kind.SPEC, text, at=rule.at, hints=(hint,), code="idle-tolerance")
            yield Weak("idle-tolerance", text) if may_vary else finding
