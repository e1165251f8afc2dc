"""Each launched kernel, under each of its autotune configs, stays within the limits of `resources`."""

from collections.abc import Iterator

from specrun.engine.check import Decided
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.notes import Advice, NotChecked
from specrun.model.outcome import Binary, Finding, Kind, Outcome, Verdict

NO_BINARY = "resources: no binary of Triton's was launched"
_WORDS = {
    "registers": "uses {:,} registers per thread",
    "spills": "spills {:,} words per thread",
    "shared": "uses {:,} bytes of shared memory",
}
_HINTS = {
    "registers": "smaller blocks or more warps leave each thread less to hold",
    "spills": "smaller blocks or more warps leave each thread less to hold",
    "shared": "smaller blocks or fewer stages need less of it",
}


def check(subject: Subject, run: Run) -> Iterator[Finding | NotChecked]:
    """The first run is enough: it has compiled every config."""
    rules, binaries = subject.resource_rules, run.launches.binaries
    if subject.rests_on_resources and not (rules and binaries):
        reason = NO_BINARY if rules else "none of its `resources` rules applies here"
        raise Decided(Outcome(Verdict.SKIPPED, reason=reason))
    if rules and not binaries:
        yield NotChecked("no-binary", NO_BINARY)
    for rule in rules:
        for name, limit in rule.limits.items():
            over = {each: getattr(each, name) for each in binaries if getattr(each, name) > limit}
            if not over:
                continue
            worst, *others = sorted(over, key=over.__getitem__, reverse=True)
            usage = f"{_WORDS[name].format(over[worst])} on {run.launches.target.arch}"
            message = f"resources: {worst.label} {usage}, and the limit is {limit:,}"
            details = tuple(map(_described, (worst, *others)))
            yield Finding(
                Kind.RESOURCES, message, at=rule.at, details=details, hints=(Advice(f"fewer-{name}", _HINTS[name]),)
            )


def _described(binary: Binary) -> str:
    return f"{binary.label}: registers={binary.registers} spills={binary.spills} shared={binary.shared}"
