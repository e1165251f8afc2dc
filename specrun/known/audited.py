"""The rules of known failures that name a hand-written test, or a kernel that `--spec-audit` meets."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from specrun.conditions import language
from specrun.conditions.language import ConditionError
from specrun.known.file import KnownRule, load_known
from specrun.model.case import ReasonRule
from specrun.model.target import TARGET_NAMES, Target
from specrun.spec.problems import Problem
from specrun.util.errors import CommandError


def is_for_python(known: KnownRule) -> bool:
    return known.file is not None and known.file.text.endswith(".py")


def mistakes_in(rules: Iterable[KnownRule]) -> Iterator[Problem]:
    """Only a run tells which tests and kernels there are. They have no axes, so a condition sees the target alone."""
    for known in filter(is_for_python, rules):
        try:
            language.check(known.rule.when or "True", ())
        except ConditionError as error:
            yield Problem(known.when_at, str(error))


def load_rules(files: Iterable[Path]) -> list[KnownRule]:
    """Raises `CommandError` with every problem that the files have."""
    loaded = [load_known(file) for file in files]
    rules = [rule for known in loaded for rule in known.rules]
    if problems := [*(problem for known in loaded for problem in known.problems), *mistakes_in(rules)]:
        raise CommandError("\n".join(map(str, problems)), status=2)
    return rules


class AuditRules:
    def __init__(self, rules: Iterable[KnownRule]) -> None:
        self._named: dict[str, list[KnownRule]] = defaultdict(list)
        for known in rules:
            if language.names_in(known.rule.when or "True").issubset(TARGET_NAMES) or is_for_python(known):
                self._named[known.entry.text].append(known)

    def naming(self, action: str, name: str, file: str) -> list[ReasonRule]:
        """`name` is a kernel's, or a test's as in its id. A rule's `file` may be any end of the path."""
        found = (known for each in dict.fromkeys((name, entry_of(name))) for known in self._named.get(each, ()))
        return [known.rule for known in found if known.action == action and _is_in(known, file)]

    def xfails(self, name: str, file: str, target: Target) -> list[ReasonRule]:
        return on_target(self.naming("xfail", name, file), target)

    def why_skipped(self, kernel: str, file: str, target: Target) -> str | None:
        return next((rule.reason for rule in on_target(self.naming("skip", kernel, file), target)), None)


def entry_of(name: str) -> str:
    """A test's name without its parameters."""
    return name.partition("[")[0]


def on_target(rules: Iterable[ReasonRule], target: Target) -> list[ReasonRule]:
    return [rule for rule in rules if rule.when is None or language.holds(rule.when, target.names)]


def _is_in(known: KnownRule, file: str) -> bool:
    return known.file is None or f"/{file}".endswith("/" + posixpath.normpath(known.file.text).lstrip("/"))
