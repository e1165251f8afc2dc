"""The marks that specs give their cases."""

import re
from collections.abc import Iterator

import pytest

from specrun.spec import Problem, Spec
from specrun.util.wording import did_you_mean


def admit_marks(config: pytest.Config, spec: Spec) -> Iterator[Problem]:
    """Registers the marks that pytest does not know; under `--strict-markers` each is a problem instead."""
    known = {re.split(r"[:(]", line)[0].strip() for line in config.getini("markers")}
    unknown = {mark: ref.at for ref in reversed(spec.cases) for mark in ref.marks if mark not in known}
    for mark, at in sorted(unknown.items(), key=lambda pair: (pair[1], pair[0])):
        if _is_strict(config):
            hint = did_you_mean(mark, known)
            yield Problem(at, f"the mark '{mark}' is not in pytest's setting 'markers', and marks are strict{hint}")
        else:
            config.addinivalue_line("markers", f"{mark}: from a spec")


def _is_strict(config: pytest.Config) -> bool:
    try:
        strict = config.getini("strict_markers")
    except ValueError:  # before pytest 9 there are only the options
        return bool(config.getoption("strict_markers") or config.getoption("strict"))
    return bool(config.getini("strict") if strict is None else strict)
