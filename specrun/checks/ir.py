"""Each `ir` rule holds for what the compiler made of the kernels."""

from collections.abc import Iterator

from specrun.compare.ir import check_ir
from specrun.engine.check import Note
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.engine.verdict import absent_stage
from specrun.model.notes import NotChecked
from specrun.model.outcome import Finding, Kind


def check(subject: Subject, run: Run) -> Iterator[Note]:
    kernels = run.launches.ir
    if not kernels:
        if subject.ir_rules and not subject.raises:
            yield Finding(Kind.IR, "ir: no kernel was launched", at=subject.ir_rules[0].at)
        return
    for rule in subject.ir_rules:
        if any(rule.stage in kernel for kernel in kernels):
            yield from check_ir([rule], kernels)
        else:  # such as `ptx` on AMD
            yield NotChecked("no-such-stage", absent_stage(rule.stage, run))
