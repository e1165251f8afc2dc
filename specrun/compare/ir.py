"""Checks what the compiler made of the kernels."""

import re
from collections.abc import Iterator, Mapping, Sequence

from specrun.compare.ir_names import anonymous
from specrun.model.case import IrRule
from specrun.model.outcome import Finding, Kind


def check_ir(rules: Sequence[IrRule], kernels: Sequence[Mapping[str, str]]) -> Iterator[Finding]:
    """Each rule sees its stage of all the kernels that were launched, as one text."""
    for rule in rules:
        text = "\n".join(anonymous(kernel[rule.stage], rule.stage) for kernel in kernels if rule.stage in kernel)
        for problem, details in _problems(rule, text):
            yield Finding(Kind.IR, f"{rule.stage}: {problem}", at=rule.at, details=details)


def _problems(rule: IrRule, text: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    for pattern in rule.contains:
        lines = _matching_lines(pattern, text)
        if rule.count is not None and len(lines) != rule.count:
            yield f"'{pattern}' matches {len(lines)} times, not {rule.count}", lines[:5]
        elif rule.count is None and not lines:
            yield f"does not contain '{pattern}'", ()
    for pattern in rule.lacks:
        if lines := _matching_lines(pattern, text):
            yield f"contains '{pattern}', which it should lack", lines[:5]


def _matching_lines(pattern: str, text: str) -> tuple[str, ...]:
    starts = (text.rfind("\n", 0, match.start()) + 1 for match in re.finditer(pattern, text, re.MULTILINE))
    return tuple(text[start : start + 200].partition("\n")[0].strip() for start in starts)
