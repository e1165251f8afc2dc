"""A file of known failures: skips and xfails that are kept outside the specs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from specrun.conditions import language
from specrun.conditions.language import ConditionError
from specrun.model.case import ReasonRule
from specrun.model.location import Location
from specrun.spec.build.rules import condition_text, regex_mistake
from specrun.spec.files import absolute
from specrun.spec.problems import Invalid, Problem, Problems
from specrun.spec.yaml.nodes import Map, Scalar, has_flaw
from specrun.spec.yaml.reader import read_yaml
from specrun.spec.yaml.schema import check_schema, load_schema
from specrun.util.wording import shorten

VERSION = 1
KEY = "specrun_known"


@dataclass(frozen=True, eq=False)
class KnownRule:
    action: str  # skip or xfail
    entry: Scalar  # the name of an entry, or of one case
    file: Scalar | None
    when_at: Location
    rule: ReasonRule


@dataclass(frozen=True)
class KnownFile:
    rules: Sequence[KnownRule]
    problems: Sequence[Problem]


def load_known(path: Path) -> KnownFile:
    """Checks all that can be checked without the specs. Bad input never raises."""
    problems, rules = Problems(), []
    with problems.ending():
        document = _read_document(absolute(path), problems)
        for action in ("skip", "xfail"):
            for written in document.maps(action):
                with problems.catching():
                    rules += [] if has_flaw(written) else [_rule(action, written)]
    return KnownFile(rules, problems.sorted())


def _read_document(path: Path, problems: Problems) -> Map:
    document = read_yaml(path, problems)
    if not isinstance(document, Map) or KEY not in document.items:
        at = document.at if document else Location(str(path), 1)
        raise Invalid(at, f"this is not a file of known failures, which starts with '{KEY}: {VERSION}'")
    version = document.items[KEY]
    number = version.value if isinstance(version, Scalar) and type(version.value) is int else 0
    if number > VERSION:
        message = f"this is version {shorten(str(number))} of the format, and this specrun reads version {VERSION}"
        raise Invalid(version.at, f"{message}; upgrade specrun")
    if number != VERSION:
        raise Invalid(version.at, f"the version of the format must be {VERSION}; write '{KEY}: {VERSION}'")
    check_schema(document, load_schema("known.schema.json"), problems)
    return document


def _rule(action: str, written: Map) -> KnownRule:
    when = written.scalar("when")
    text, when_at = (condition_text(when), when.locate()) if when else (None, written.at)
    if text is not None:
        try:
            language.parse(text)
        except ConditionError as error:
            raise Invalid(when_at, str(error)) from None
    reason = (written.text("reason") or "").strip()
    match = written.scalar("match")
    if match and (mistake := regex_mistake(match.text)):
        raise Invalid(match.at, mistake)
    strict = written.flag("strict", True)
    rule = ReasonRule(at=written.at, when=text, reason=reason, strict=strict, match=written.text("match"))
    return KnownRule(action, written.scalars("entry")[0], written.scalar("file"), when_at, rule)
