"""An entry's rules: `tolerance`, `raises`, `ir`, `resources`, `skip`, `xfail` and `waive`, and their conditions."""

import re
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache

from specrun.conditions import language
from specrun.conditions.comparisons import equalities
from specrun.conditions.language import ConditionError
from specrun.model.case import RESOURCES, IrRule, RaisesRule, ReasonRule, ResourcesRule, ToleranceRule, WaiveRule
from specrun.model.checks import CHECK_NAMES, FORMER_NAMES
from specrun.model.exploring import EXPLORE_NAMES
from specrun.model.sizes import SIZES_CHECK
from specrun.model.target import TARGET_NAMES, Mode, Target
from specrun.spec.build.expressions import Formula, formula
from specrun.spec.build.family import AxisValues, Family, PerCase
from specrun.spec.problems import Invalid
from specrun.spec.yaml.nodes import Map, Scalar
from specrun.util.wording import did_you_mean, shorten

_NUMBERS = ("rtol", "atol", "ulp", "rms", "max_mismatched_ratio", "max_mismatched_error")
# A condition is tried on one target of each kind, so that it does not first fail on somebody else's machine.
_SAMPLE_TARGETS = [
    Target(mode, kind, arch, triton="3.6.0").names
    for mode, kind, arch in (
        (Mode.GPU, "cuda", "sm_90"),
        (Mode.GPU, "hip", "gfx942"),
        (Mode.INTERPRETER, "interpreter", ""),
    )
]


def condition_text(written: Scalar) -> str:
    return str(written.value).strip()


def tried_condition(family: Family, written: Scalar, *, sees_target: bool) -> PerCase[bool]:
    """Whether the condition holds on any of the sample targets."""
    text = condition_text(written)
    try:
        language.check(text, family.entry_axes, sees_target=sees_target)
    except ConditionError as error:
        family.report(written.locate(), str(error))
        return PerCase((), {})
    names = language.names_in(text)
    targets: list[dict[str, object]] = _SAMPLE_TARGETS if sees_target and names.intersection(TARGET_NAMES) else [{}]

    def compute(axes: AxisValues) -> bool:
        try:
            return True in [language.holds(text, {**target, **axes}) for target in targets]
        except ConditionError as error:
            lacking = sorted(names.intersection(family.entry_axes).difference(family.names))
            message = f"one of the matrices has no axis '{lacking[0]}'; test another first" if lacking else str(error)
            raise Invalid(written.locate(), message) from None

    return family.table(names, compute)


def label_mistake(written: Scalar, labels: Mapping[str, Collection[str]]) -> str | None:
    """`labels` has, for each axis, those that name a value which does not equal them."""
    try:
        pairs = list(equalities(language.parse(condition_text(written))))
    except ConditionError:
        return None  # it has its own message
    for name, value in pairs:
        if isinstance(value, str) and value in labels.get(name, ()):
            return f"'{value}' is only the label of a value of '{name}', and never equals it; compare with the value"
    return None


def _when(family: Family, rule: Map) -> str | None:
    written = rule.scalar("when")
    if written is None:
        return None
    family.read.update(tried_condition(family, written, sees_target=True).reads)
    return condition_text(written)


def tolerance_rule(
    family: Family, rule: Map, *, is_inherited: bool
) -> tuple[Callable[[AxisValues], ToleranceRule], list[Formula]]:
    when, exact = _when(family, rule), rule.flag("exact", False)
    numbers = {key: formula(family, node, f"'{key}'") for key in _NUMBERS if (node := rule.scalar(key))}
    for key in numbers:
        if (node := rule.scalar(key)) and node.value != node.value:
            family.report(node.at, f"'{key}' must be a number, not {node.text}")
        if exact and not key.startswith("max_mismatched"):
            family.report(rule.key_at[key], f"a rule cannot be exact and have '{key}'; keep one of them")
    if "max_mismatched_error" in numbers and "max_mismatched_ratio" not in numbers:
        message = "'max_mismatched_error' limits the outliers that 'max_mismatched_ratio' admits; give that too"
        family.report(rule.key_at["max_mismatched_error"], message)
    precision = rule.text("precision")
    if precision and (exact or any(not key.startswith("max_mismatched") for key in numbers)):
        family.report(rule.key_at["precision"], "'precision' narrows the default rule, which a stated bound replaces")
    output = (rule.text("output") or "").replace('"', "'") or None

    def build(axes: AxisValues) -> ToleranceRule:
        values = {key: number(axes) for key, number in numbers.items()}
        return ToleranceRule(
            at=rule.at,
            when=when,
            output=output,
            numbers=values,
            exact=exact,
            precision=precision,
            is_inherited=is_inherited,
        )

    return build, list(numbers.values())


def raises_rule(family: Family, rule: Map) -> Callable[[AxisValues], RaisesRule]:
    when, written_type, written_match = _when(family, rule), rule.scalar("type"), rule.scalar("match")
    name = written_type and _class_name(family, written_type)
    match = written_match and _regex(family, written_match)
    return lambda axes: RaisesRule(
        at=rule.at, when=when, type=name(axes) if name else None, match=match(axes) if match else None
    )


def ir_rule(family: Family, rule: Map) -> Callable[[AxisValues], IrRule]:
    when, stage, count = _when(family, rule), rule.text("stage") or "", rule.scalar("count")
    contains, lacks = ([_regex(family, text) for text in rule.scalars(key)] for key in ("contains", "lacks"))
    if count and not contains:
        family.report(rule.key_at["count"], "'count' says how often 'contains' matches, and the rule has none")
    elif not contains and not lacks:
        family.report(rule.at, "an ir rule needs 'contains' or 'lacks'; this one cannot fail")
    return lambda axes: IrRule(
        at=rule.at,
        when=when,
        stage=stage,
        contains=tuple(regex(axes) for regex in contains),
        lacks=tuple(regex(axes) for regex in lacks),
        count=count.value if count and isinstance(count.value, int) else None,
    )


def resources_rule(family: Family, rule: Map) -> ResourcesRule:
    limits = {
        key: int(node.value) for key in RESOURCES if (node := rule.scalar(key)) and isinstance(node.value, int | float)
    }
    if not limits:
        family.report(rule.at, "a resources rule needs 'registers', 'spills' or 'shared'; this one cannot fail")
    return ResourcesRule(at=rule.at, when=_when(family, rule), limits=limits)


def reason_rule(family: Family, rule: Map) -> Callable[[AxisValues], ReasonRule]:
    when, strict, reason = _when(family, rule), rule.flag("strict", True), _reason(family, rule)
    written_match = rule.scalar("match")
    match = written_match and _regex(family, written_match)
    return lambda axes: ReasonRule(
        at=rule.at, when=when, reason=reason(axes), strict=strict, match=match(axes) if match else None
    )


def waive_rule(family: Family, rule: Map) -> Callable[[AxisValues], WaiveRule]:
    when, reason, names = _when(family, rule), _reason(family, rule), rule.scalars("check")
    known = (*CHECK_NAMES, SIZES_CHECK, *EXPLORE_NAMES)
    for name in names:
        if name.text not in known and name.text not in FORMER_NAMES:
            hint = did_you_mean(name.text, known, or_list=True)
            family.report(name.at, f"unknown check '{shorten(name.text)}'{hint}")
    checks = tuple(FORMER_NAMES.get(name.text, name.text) for name in names)
    return lambda axes: WaiveRule(at=rule.at, when=when, checks=checks, reason=reason(axes))


def _reason(family: Family, rule: Map) -> PerCase[str]:
    return family.text(rule.scalars("reason")[0], str.strip)


def _class_name(family: Family, written: Scalar) -> PerCase[str]:
    def convert(text: str) -> str:
        if not all(part.isidentifier() for part in text.strip().split(".")):
            raise Invalid(
                written.at, f"'{shorten(text)}' is not the name of a class; words to search for go in 'match'"
            )
        return text.strip()

    return family.text(written, convert)


def _regex(family: Family, written: Scalar) -> PerCase[str]:
    def convert(text: str) -> str:
        text = text.rstrip("\n") if written.body else text  # the line break that ends a block is not meant
        if mistake := regex_mistake(text):
            raise Invalid(written.at, mistake)
        return text

    return family.text(written, convert)


@lru_cache(maxsize=1024)
def regex_mistake(text: str) -> str | None:
    if not text:
        return "the regex is empty, so it matches anything"
    try:
        re.compile(text)
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        return f"'{shorten(text)}' is not a valid regex: {error}; a backslash makes a character literal"
    return None
