"""Names the cause of wrong values, mostly by running again with one thing changed."""

from dataclasses import replace

from specrun.checks.explain import causes
from specrun.checks.explain.rounding import logic_or_rounding
from specrun.checks.traced.cause import in_the_trace
from specrun.engine.exceptions import met_a_limit
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.engine.verdict import judged, suspects
from specrun.model.change import Change
from specrun.model.notes import Advice
from specrun.model.outcome import Finding, Kind

# In this order; the first that finds a cause has the word.
_CAUSES = (
    in_the_trace,
    causes.chance,
    causes.uninitialised_read,
    causes.dead_slots,
    causes.stray_read,
    causes.kept_state,
    causes.layout,
    logic_or_rounding,
)


def explain(subject: Subject, run: Run, findings: list[Finding]) -> list[Finding]:
    """The same findings, with the cause first if one is found."""
    if run.change == Change() and run.launches.configs:
        return _in_a_config_or_the_tuning(subject, run, findings)
    if explained := causes.upcasting(subject, run, findings):
        return explained
    if all(finding.kind in (Kind.VALUES, Kind.ASSERT) for finding in findings):
        for cause in _CAUSES:
            if explained := cause(subject, run, findings):
                return explained
    return findings


def _in_a_config_or_the_tuning(subject: Subject, run: Run, findings: list[Finding]) -> list[Finding]:
    """The cold run mixes all configs: the fault lies in one of them, or in the tuning itself."""
    all_right_alone = True
    for labels in suspects(subject, run):
        alone = subject.run(Change(configs=labels))
        if met_a_limit(subject, alone):
            all_right_alone = False  # but that does not undo the cold run's failure
        elif found := judged(subject, alone).findings:
            return explain(subject, alone, found)
    if not all_right_alone:
        return findings
    first, *rest = findings
    message = f"{first.message}; only on the first, cold call, where autotune's timing runs leave their effect"
    hint = Advice("reset-while-tuning", "name the tensor in autotune's reset_to_zero or restore_value")
    return [replace(first, message=message, hints=(hint,)), *rest]
