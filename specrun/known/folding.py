"""Folds a report's failures into few rules of known failures, which cover those cases and no other."""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from specrun.conditions.comparisons import is_dtype_axis
from specrun.conditions.language import MAX_LENGTH
from specrun.known.cover import Box, cover
from specrun.known.file import KEY, VERSION
from specrun.model.dtypes import GROUPS, DType
from specrun.model.outcome import Verdict
from specrun.report.records import CaseRecord, Report, by_id, restored_axis
from specrun.spec.yaml.writer import Block, quoted, yaml_text
from specrun.util.python import as_tuple
from specrun.util.wording import shorten

_PLAIN = re.compile(r"\w(?:[^:#\n]*[^:#\s])?")
_COUNT_AND_PLACE = re.compile(r"(?:\d+ of \d+ elements|its one element) \w+ ([^,;(]*[^,;( ])[^;]*")


class Treatment(NamedTuple):
    action: str
    strict: bool = True
    reason: str = ""  # empty: from the findings


class Folded(NamedTuple):
    treatment: Treatment
    file: str
    entry: str
    when: str
    cases: Sequence[CaseRecord]


def treatment(case: CaseRecord) -> Treatment | None:
    """What a file of known failures must say for the case not to fail, if it needs to and can say anything."""
    if case.known:  # the run had such a file; what still holds of it is kept
        action = "skip" if case.verdict is Verdict.SKIPPED else "xfail"
        return None if case.verdict.is_failure else Treatment(action, case.known == "strict", case.reason)
    if not case.verdict.is_failure or is_beyond_rules(case):
        return None
    # A neighbour's finding shows only in a run that explores, and only if the search gets so far.
    is_at_a_neighbour = any(hint.code == "list-parameters" for finding in case.findings for hint in finding.advice)
    if case.passed_unexpectedly or is_at_a_neighbour:
        return Treatment("xfail", strict=False)
    return Treatment("skip" if case.verdict is Verdict.TIMEOUT else "xfail")


def is_beyond_rules(case: CaseRecord) -> bool:
    """An xfail covers neither a fault of the spec nor a failure that is pytest's own."""
    return case.verdict is Verdict.ERROR or any(finding.kind == "pytest" for finding in case.findings)


def fold(report: Report) -> list[Folded]:
    entries: dict[tuple[str, str], list[CaseRecord]] = defaultdict(list)
    for case in report.cases:
        entries[case.file, case.entry].append(case)
    kinds = [target.kind for target in report.targets]
    rules: list[Folded] = []
    for cases in entries.values():
        for kind in dict.fromkeys(kinds):
            here = by_id(case for case in cases if case.target is None or kinds[case.target] == kind)
            if any(map(treatment, here.values())):
                rules += _Entry(list(here.values()), kind).rules()
    return rules


class _Entry:
    """The cases of one entry on one kind of target."""

    def __init__(self, cases: list[CaseRecord], kind: str) -> None:
        self.cases = cases
        self.axes = list(dict.fromkeys(name for case in cases for name in case.axes))
        self.on_target = [] if "target" in self.axes else [f"target == {json.dumps(kind)}"]
        # Values are numbered as a condition tells them apart: 1, 1.0 and True are one, and so are 0.0 and -0.0.
        self.values: list[dict[object, int]] = [{} for _ in self.axes]
        self.points = [
            [
                numbers.setdefault(restored_axis(case.axes.get(name)), len(numbers))
                for name, numbers in zip(self.axes, self.values, strict=True)
            ]
            for case in cases
        ]

    def rules(self) -> Iterator[Folded]:
        wanted: dict[Treatment, list[int]] = defaultdict(list)
        for index, case in enumerate(self.cases):
            if how := treatment(case):
                wanted[how].append(index)
        for how, indices in wanted.items():
            left = set(indices)
            for box, held in cover(self.points, indices):
                if (when := self._condition(box)) is not None:
                    cases = [self.cases[index] for index in held]
                    yield Folded(how, cases[0].file, cases[0].entry, when, cases)
                    left.difference_update(held)
            for case in (self.cases[index] for index in sorted(left)):
                yield Folded(how, case.file, case.name, " and ".join(self.on_target), [case])

    def _condition(self, box: Box) -> str | None:
        """None where no condition says it: the cases are then named one by one."""
        tests = list(self.on_target)
        for axis, numbers in sorted(box.items()):
            known = list(self.values[axis])
            values = [known[number] for number in numbers]
            if any(_is_unspeakable(value, known) for value in values):
                return None
            tests.append(self._test(self.axes[axis], values))
        return when if len(when := " and ".join(tests)) <= MAX_LENGTH and "{{" not in when else None

    def _test(self, name: str, values: list[object]) -> str:
        if not is_dtype_axis(name):  # there, "int8" may be the label of a mapping, and text equals both
            values = [str(value) if isinstance(value, DType) else value for value in values]
        for group, members in GROUPS.items() if is_dtype_axis(name) else ():
            if group not in self.axes and set(values) == set(members):
                return f"{name} in {group}"
        if len(values) > 1:
            return f"{name} in {self._literal(tuple(values))}"
        return f"{name} is None" if values[0] is None else f"{name} == {self._literal(values[0])}"

    def _literal(self, value: object) -> str:
        if isinstance(value, tuple):
            return as_tuple([self._literal(item) for item in value])
        if isinstance(value, DType) and value not in self.axes:
            return str(value)
        if isinstance(value, float) and math.isinf(value) and "inf" in self.axes:
            return f'float("{value}")'
        if isinstance(value, str) and value.isprintable():
            return json.dumps(value, ensure_ascii=False)
        return repr(value)


def _is_unspeakable(value: object, others: list[object]) -> bool:
    """NaN equals nothing, and text such as "half" would equal a dtype on the same axis too."""
    if isinstance(value, tuple):
        items = [item for other in others if isinstance(other, tuple) for item in other]
        return any(_is_unspeakable(item, items) for item in value)
    if isinstance(value, str) and DType.parse(value):
        return any(type(other) is not type(value) and other == value for other in others)
    return value != value


def known_text(rules: Sequence[Folded]) -> str:
    document = Block({KEY: VERSION})
    for action in ("skip", "xfail"):
        if written := [_written(rule) for rule in rules if rule.treatment.action == action]:
            document[action] = written
    return yaml_text(document)


def _written(rule: Folded) -> Block:
    """`rewriting.py` knows the command's own rules by this layout, down to their quotes."""
    texts = {"entry": rule.entry, "file": rule.file, "when": rule.when}
    texts["reason"] = rule.treatment.reason or _reason(rule.cases)
    keys = Block({key: text if _PLAIN.fullmatch(text) else quoted(text, "'") for key, text in texts.items() if text})
    return keys if rule.treatment.strict else Block(keys, strict=False)


def _reason(cases: Sequence[CaseRecord]) -> str:
    """The commonest message."""
    messages = Counter(map(gist, cases))
    message, count = messages.most_common(1)[0]
    others = f" (and {len(cases) - count} with other findings)" if count < len(cases) else ""
    return message + others


def gist(case: CaseRecord) -> str:
    """The case's message, without the count and the place that differ from case to case."""
    return shorten(_COUNT_AND_PLACE.sub(r"\1", case.headline) or str(case.verdict), 160)
