"""Which cases the rules of known failures fit, and which rules fit none."""

import ast
import os
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from specrun.conditions import language
from specrun.conditions.language import ConditionError
from specrun.known.audited import is_for_python, mistakes_in
from specrun.known.file import KnownRule
from specrun.model.case import ReasonRule
from specrun.model.target import TARGET_NAMES, Mode, Target
from specrun.spec.build.entry import CaseRef
from specrun.spec.problems import Invalid, Problem
from specrun.util.wording import did_you_mean, shorten

Located = tuple[str, CaseRef]  # with the spec's file, as ids give it
_SAMPLE_TARGET = Target(Mode.GPU, "cuda", "sm_90", triton="3.6.0").names


@dataclass
class Matches:
    skip: list[ReasonRule] = field(default_factory=list)
    xfail: list[ReasonRule] = field(default_factory=list)


def match(
    rules: Iterable[KnownRule], cases: Iterable[Located], loose_root: Path | None = None
) -> tuple[dict[CaseRef, Matches], list[Problem]]:
    """For each case, the rules that apply to it on some target; and a problem for each rule that fits no case.

    `loose_root` is where ids start, if that depends on the working directory: a rule may then stem from another one.
    """
    named: dict[str, list[Located]] = defaultdict(list)
    for file, ref in cases:
        for name in {ref.entry, ref.name}:
            named[name].append((file, ref))
    found: dict[CaseRef, Matches] = defaultdict(Matches)
    problems: list[Problem] = []
    for known in rules:
        if is_for_python(known):
            problems += mistakes_in([known])
            continue
        try:
            for ref, rule in _fitting(known, _candidates(known, named, loose_root)):
                getattr(found[ref], known.action).append(rule)
        except Invalid as invalid:
            problems.append(Problem(invalid.at, invalid.message))
    return dict(found), problems


def _candidates(known: KnownRule, named: Mapping[str, Sequence[Located]], loose_root: Path | None) -> list[CaseRef]:
    name = known.entry.text
    if name not in named:
        near = [other for other in named if ("[" in other) == ("[" in name) and other[:1] == name[:1]][:2000]
        what = f"no {'case' if '[' in name else 'entry'} is called '{shorten(name)}'"
        raise Invalid(known.entry.at, f"the rule matches nothing: {what}{did_you_mean(name, near)}")
    wanted = posixpath.normpath(known.file.text) if known.file else None
    refs = [ref for file, ref in named[name] if wanted in (None, file)]
    if not refs and wanted and loose_root and not os.path.exists(loose_root / wanted):
        refs = [ref for file, ref in named[name] if os.path.normpath(loose_root / file).endswith(f"/{wanted}")]
    if known.file and not refs:
        files = ", ".join(sorted({file for file, _ in named[name]}))
        message = f"the rule matches nothing: '{shorten(name)}' is in {files}, not in {shorten(known.file.text, 200)}"
        raise Invalid(known.file.at, message)
    return refs


def _fitting(known: KnownRule, refs: Sequence[CaseRef]) -> list[tuple[CaseRef, ReasonRule]]:
    when = known.rule.when
    if when is None:
        return [(ref, known.rule) for ref in refs]
    axes = {name for ref in refs for name in ref.axes}
    try:
        language.check(when, axes)
        fitting = list(_meeting(known.rule, when, refs, language.names_in(when) & axes))
    except ConditionError as error:
        raise Invalid(known.when_at, str(error)) from None
    if not fitting:
        message = f"the rule matches nothing: no case of '{shorten(known.entry.text)}' meets the condition"
        raise Invalid(known.when_at, message)
    return fitting


def _meeting(
    rule: ReasonRule, when: str, refs: Sequence[CaseRef], read: frozenset[str]
) -> Iterator[tuple[CaseRef, ReasonRule]]:
    """An axis that a case lacks reads as None; where that cannot be evaluated, the rule does not apply."""
    tree = language.parse(when)
    for ref in refs:
        lacking = read.difference(ref.axes)
        try:
            if decided(tree, dict.fromkeys(lacking) | dict(ref.axes)) is not False:
                yield ref, replace(rule, when=_with_none(when, lacking)) if lacking else rule
        except ConditionError:
            if not lacking:
                raise


def decided(node: ast.expr, axes: Mapping[str, object]) -> bool | None:
    """Whether a condition holds, or None if that depends on the target."""
    if isinstance(node, ast.BoolOp):
        decisive, undecided = isinstance(node.op, ast.Or), False
        for operand in node.values:
            if (value := decided(operand, axes)) is decisive:
                return decisive
            undecided |= value is None
        return None if undecided else not decisive
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return None if (value := decided(node.operand, axes)) is None else not value
    text = _text(node)
    value = language.holds(text, {**_SAMPLE_TARGET, **axes})
    return None if language.names_in(text).intersection(TARGET_NAMES).difference(axes) else value


_text = lru_cache(maxsize=4096)(ast.unparse)


@lru_cache(maxsize=1024)
def _with_none(when: str, lacking: frozenset[str]) -> str:
    class Filler(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return ast.Constant(None) if node.id in lacking else node

    return ast.unparse(Filler().visit(ast.parse(f"(\n{when}\n)", mode="eval")))
