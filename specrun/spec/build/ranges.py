"""From an entry's `vary` to the ranges of each of its cases."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from specrun.conditions.language import ConditionError, names_in
from specrun.model.sizes import Condition, Range
from specrun.spec.build.family import AxisValues, Family, PerCase
from specrun.spec.build.plan import Plan
from specrun.spec.build.rules import condition_text, tried_condition
from specrun.spec.matrix.vary import Varied
from specrun.spec.problems import Invalid
from specrun.spec.yaml.nodes import Map
from specrun.util.wording import counted, did_you_mean


def plan_ranges(family: Family, vary: Mapping[str, Varied], keys: Map) -> PerCase[tuple[Range, ...]]:
    """What `exclude` says of a varied axis is one more condition on it."""
    own = {name: varied for name, varied in vary.items() if name in family.names}
    for when in (each.when for varied in own.values() for each in varied.ranges):
        if when:
            tried_condition(family, when, sees_target=True)
    exclusions = {name: tuple(_exclusions(name, keys)) for name in own}

    def compute(axes: AxisValues) -> tuple[Range, ...]:
        return tuple(
            each for name, varied in own.items() for each in _ranges(name, varied, axes[name], exclusions[name])
        )

    return family.table(own, compute)


def _exclusions(name: str, keys: Map) -> Iterator[Condition]:
    for written in keys.scalars("exclude"):
        with suppress(ConditionError):  # it has its own message
            if name in names_in(text := condition_text(written)):
                yield Condition(f"not (\n{text}\n)", written.locate())


def _ranges(name: str, varied: Varied, value: object, exclusions: tuple[Condition, ...]) -> list[Range]:
    ranges = [
        replace(sizes, conditions=(Condition(condition_text(when), when.locate()), *exclusions) if when else exclusions)
        for sizes, when in varied.ranges
    ]
    if type(value) is int:
        if varied.by_dimension:
            raise Invalid(varied.at, f"'{name}' is one size, so it takes one range, such as [1, 5000]")
        return ranges
    if not isinstance(value, tuple) or any(type(size) is not int for size in value):
        raise Invalid(varied.at, f"'{name}' can vary only if it holds whole numbers, or lists of them")
    if not varied.by_dimension:
        ranges *= len(value)
    if len(ranges) != len(value):
        counts = f"{counted(len(value), 'dimension')} and {counted(len(ranges), 'range')}"
        raise Invalid(varied.at, f"'{name}' has {counts}; give one range for each, or one for all")
    return [replace(each, dimension=dimension) for dimension, each in enumerate(ranges)]


def check_unlisted(family: Family, plan: Plan, vary: Mapping[str, Varied], unlisted: Collection[str]) -> None:
    """A misspelt axis in `vary` would vary nothing. Where reading cannot tell, the run warns that it is never read."""
    kernels = [piece.launched for piece in plan.kernel] if plan.kernel and not plan.call else []
    parameters = {parameter[0] for kernel in kernels if kernel for parameter in kernel.parameters}
    listed = [name for name in family.names if name not in unlisted]
    for name in unlisted:
        if name in family.read or name in parameters:
            continue
        hint = did_you_mean(name, listed)
        if hint or all(kernels):
            message = f"'{name}' in vary is no axis of the entry, and nothing reads it"
            family.report(vary[name].at, message + did_you_mean(name, listed, or_list=True))
