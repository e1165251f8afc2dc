"""The checks give their advice in the keys of a spec. This puts it into the keywords of `specrun.check`."""

import re
from collections.abc import Callable
from dataclasses import replace

from specrun.model.outcome import Finding, Outcome

_FIELD = r"(\w+): \{(?:values|layout): (\"(?:[^\"\\]|\\.)*\"|\w+)\}"


def _drawn(match: re.Match[str]) -> str:
    return "the probe's input: " + ", ".join(f"{name} is {text}" for name, text in _fields(match))


def _domain(match: re.Match[str]) -> str:
    return f"keep the given values: fixed={[name for name, _ in _fields(match)]}"


def _fields(match: re.Match[str]) -> list[tuple[str, str]]:
    return [(name, text.strip('"')) for name, text in re.findall(_FIELD, match[0])]


_REWORDINGS: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"as an ordinary case: tensors: .*", _drawn),
    (r"state its domain: tensors: .*", _domain),
    (r"as an ordinary case\b.*", ""),
    (r"or state: tensors: .*", "or give waive='layouts'"),
    (r"waive: \{check: ([\w-]+), reason: \.\.\.\}", r"waive='\1'"),
    (r"declare it: tensors: .*dtype: (\w+).*", r"end the reference with .to(torch.\1), or give waive='form'"),
    (r"declare it in `tensors`$", "give waive='form' to accept that"),
    (r"`(upcast|guard_allocations): false`", r"\1=False"),
    (r"--spec-target interpreter", "TRITON_INTERPRET=1"),
    (r"from `values` in the spec,? or (from torch.zeros) in a call", r"\1"),
    (r", outside `tensors`", ""),
    (r"give it `role: scratch`", "let the function allocate it"),
    (r"name a changed tensor in `expect`", "let the reference update its input in place too"),
    (r"the spec's own Python", "the reference"),
    (r"give the entry a float32 case", "check it on float32 inputs too"),
    (r"too little of the case's `timeout` is left", "the check has taken minutes already"),
    (r"give `(\w+)\.grad`", r"make it differentiable, or pass \1.detach()"),
    (r"^expect[^:]*:", "the reference:"),
    (r"^(find the store that reaches (\w+): .*)", r"\1; if it works in place, let the reference update \2 too"),
]


def in_keywords(outcome: Outcome) -> Outcome:
    findings = tuple(map(_finding, outcome.findings))
    return replace(outcome, findings=findings, weaknesses=_all(outcome.weaknesses), unchecked=_all(outcome.unchecked))


def _finding(finding: Finding) -> Finding:
    hints = _all(finding.hints)
    if finding.message.endswith("no output of the call requires grad"):
        hints += ("if the function has no backward pass, detach its inputs, or check it under torch.no_grad()",)
    return replace(finding, message=_reworded(finding.message), hints=hints)


def _all(texts: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(filter(None, map(_reworded, texts)))


def _reworded(text: str) -> str:
    for pattern, replacement in _REWORDINGS:
        text = re.sub(pattern, replacement, text)
    return text
