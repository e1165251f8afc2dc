"""Every element of each `assert` is true."""

from collections.abc import Iterator
from typing import Any

import torch

from specrun.compare import pattern
from specrun.engine.check import Note
from specrun.engine.run import Run
from specrun.engine.subject import Assertion, Subject
from specrun.model.outcome import Finding, Kind


def check(subject: Subject, run: Run) -> Iterator[Note]:
    if run.poisoned and subject.makes("unwritten"):  # an assert over poison would only say the same, less clearly
        return
    for assertion in subject.assertions(run):
        if not assertion.truths.all():
            yield _finding(assertion)
        else:
            run.assertions.append(assertion)  # `vacuous` asks whether it could have been false


def _finding(assertion: Assertion) -> Finding:
    false = ~assertion.truths
    message = f"assert: `{assertion.text}` is false"
    if false.numel() > 1:
        message += f" for {int(false.sum())} of {false.numel()} elements{pattern.describe(false)}"
    details = tuple(f"{text} is {_shown(value)}" for text, value in assertion.operands().items())
    return Finding(Kind.ASSERT, message, at=assertion.at, details=details, error_map=pattern.error_map(false))


def _shown(value: Any) -> str:
    if not isinstance(value, torch.Tensor):
        return f"{value!r:.300}"
    first = value.reshape(-1)[:8].tolist()
    return str(first[0] if value.numel() == 1 else first) + (" and more" if value.numel() > 8 else "")
