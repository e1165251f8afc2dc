"""`--spec-known`."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from specrun.conditions.rules import applying, covering, first_applying
from specrun.known.audited import AuditRules, load_rules
from specrun.known.matching import Matches, match
from specrun.model.case import Case, ReasonRule, Resized
from specrun.model.options import is_exploring
from specrun.model.outcome import Kind, Outcome, Verdict
from specrun.model.sizes import Sizes
from specrun.plugin.items import CaseItem
from specrun.plugin.root import is_configured, project_root
from specrun.report.outcomes import file_in_id
from specrun.spec import CaseRef
from specrun.util.errors import CommandError

_RULES = pytest.StashKey[Matches]()


class KnownFailures:
    def __init__(self, config: pytest.Config) -> None:
        self._root = project_root(config)
        self._loose_root = None if is_configured(config) else self._root
        try:
            self._written = load_rules(config.invocation_params.dir / name for name in config.option.spec_known)
        except CommandError as error:
            raise pytest.UsageError(str(error)) from None
        self.rules = self._written  # for the audit
        if is_exploring(config.option):  # a test that passes may yet have its finding at a neighbour
            self.rules = [replace(known, rule=replace(known.rule, strict=False)) for known in self._written]

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        cases = [item for item in items if isinstance(item, CaseItem)]
        files: dict[Path, str] = {path: file_in_id(path, self._root) for path in {item.path for item in cases}}
        # A rule that fits none of these cases is no error here: this run may have only a part of the suite.
        found, _ = match(self._written, [(files[item.path], item.ref) for item in cases], self._loose_root)
        for item in cases:
            if rules := found.get(item.ref):
                item.stash[_RULES] = rules
                item.job.build = partial(_built, item.ref, rules)
                item.job.resize = partial(_resized, item.ref, rules)


def audit_rules(config: pytest.Config) -> AuditRules:
    known = config.pluginmanager.get_plugin("specrun-known")
    return AuditRules(known.rules if isinstance(known, KnownFailures) else ())


def _built(ref: CaseRef, rules: Matches) -> Case:
    return _with_rules(ref.build(), rules)


def _resized(ref: CaseRef, rules: Matches, sizes: Sizes) -> Resized:
    case, listing = ref.resize(sizes)
    return Resized(_with_rules(case, rules), listing)


def _with_rules(case: Case, rules: Matches) -> Case:
    """They come first, so that `strict: false` can overrule a spec's own xfail on a build that has the mend."""
    return replace(case, skip=(*rules.skip, *case.skip), xfail=(*rules.xfail, *case.xfail))


def deciding_rule(item: CaseItem, outcome: Outcome) -> ReasonRule | None:
    """The rule of known failures that had a say in the verdict."""
    rules = item.stash.get(_RULES, None)
    if rules is None or outcome.target is None:
        return None
    if outcome.verdict is Verdict.SKIPPED:
        return first_applying(rules.skip, item.ref.build(), outcome.target)
    passed_unexpectedly = any(finding.kind is Kind.UNEXPECTED_PASS for finding in outcome.findings)
    if outcome.verdict is Verdict.XFAILED:
        return covering(applying(rules.xfail, item.ref.build(), outcome.target), outcome)
    if outcome.verdict is Verdict.PASSED or passed_unexpectedly:
        return first_applying(rules.xfail, item.ref.build(), outcome.target)
    return None
