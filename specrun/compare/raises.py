"""Checks an exception against the one that a case expects."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from specrun.model.case import RaisesRule
from specrun.model.outcome import Finding, Kind


class Cause(NamedTuple):
    """One exception of a chain, which runs from the outermost inward."""

    type: type[BaseException]
    message: str  # without any source that it quotes


def headline(causes: Sequence[Cause]) -> str:
    message = next((cause.message for cause in causes if cause.message.strip()), "")
    first_line = message.strip().partition("\n")[0]
    return f"{causes[0].type.__name__}: {first_line}" if first_line else causes[0].type.__name__


def check_raises(rule: RaisesRule, causes: Sequence[Cause], printed: str = "") -> Finding | None:
    """`causes` is empty if nothing was raised. `printed` is what a failed device assertion wrote."""
    expected = (rule.type or "an exception") + (f" matching '{rule.match}'" if rule.match else "")
    if not causes:
        return Finding(Kind.RAISES, f"expected {expected}, but nothing was raised", at=rule.at)
    classes = {base.__name__ for cause in causes for base in cause.type.__mro__}
    right_type = rule.type is None or rule.type.rpartition(".")[2] in classes
    messages = [*(cause.message for cause in causes), printed]
    if right_type and (rule.match is None or any(re.search(rule.match, message) for message in messages)):
        return None
    return Finding(Kind.RAISES, f"expected {expected}, but got {headline(causes)}", at=rule.at)
