"""What the audit has to say of some launches. It is plain data, for a process that may never import torch."""

import inspect
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace

from specrun.model.location import Location, place
from specrun.model.outcome import Finding, Outcome
from specrun.model.target import Target


@dataclass(eq=False)
class Audited:
    """The launches of one kernel, in one test or one child process, that came to the same outcome."""

    kernel: str
    at: Location
    target: Target
    outcome: Outcome
    function: Callable[..., object] | None  # the kernel without its decorators; None if another process has it
    is_generated: bool = False  # by Inductor
    count: int = 0
    seconds: float = 0.0
    text: str = ""  # the source of a kernel that another process has
    starter: str = ""  # for whom that process was started; see `AuditedProcess.starting_for`

    def fault(self, finding: Finding) -> str:
        """The same for all findings that one mistake in the kernel gives, whatever the sizes and the process."""
        return repr((self.at, finding.at, finding.kind.value, finding.code, finding.output))

    def headline(self, finding: Finding) -> str:
        return f"{place(finding.at or self.at)} in {self.kernel}: {finding.message}"

    def for_another_process(self, starter: str) -> "Audited":
        process = f"process: {os.getpid()} ({os.path.basename(sys.argv[0]) if sys.argv else 'python'})"
        findings = tuple(replace(each, details=(*each.details, process)) for each in self.outcome.findings)
        outcome = replace(self.outcome, findings=findings)
        return replace(self, outcome=outcome, function=None, text=self.source, starter=starter)

    @property
    def source(self) -> str:
        try:
            return inspect.getsource(self.function).rstrip() if self.function else self.text
        except OSError:
            return f"# kernel: {self.kernel}"
