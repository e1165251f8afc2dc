"""One file for each check in the list of `specrun.model.checks`. Each has a function `check(subject, run)`."""

from collections.abc import Collection
from importlib import import_module

from specrun.engine.check import ActiveCheck
from specrun.model.checks import CHECKS, Level

_ALL = [ActiveCheck(listed, import_module(listed.module).check) for listed in CHECKS]


def active_checks(level: Level, waived: Collection[str]) -> list[ActiveCheck]:
    return [check for check in _ALL if level.includes(check.listed.level) and check.listed.name not in waived]
