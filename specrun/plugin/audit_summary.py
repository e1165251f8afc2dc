"""The summary of `--spec-audit`: the kernels that were seen, and what was not checked in which."""

from collections import Counter, defaultdict

import pytest

from specrun.util.wording import counted, printable


class AuditSummary:
    def __init__(self) -> None:
        self._targets: dict[str, None] = {}
        self._verdicts: dict[str, Counter[str]] = defaultdict(Counter)  # of launches, by kernel
        self._unchecked: dict[str, set[str]] = defaultdict(set)  # kernels, by text
        self._weaknesses: dict[str, str] = {}  # the first of each kernel
        self._seconds = 0.0
        self._has_run = False

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._has_run = True
        for each in getattr(report, "specrun_audit", ()):
            self._targets[each["target"]] = None
            self._verdicts[each["kernel"]][each["verdict"]] += each["count"]
            self._seconds += each["seconds"]
            for text in each["unchecked"]:
                self._unchecked[text].add(each["kernel"].partition(" ")[0])
            for text in each["weaknesses"]:
                self._weaknesses.setdefault(each["kernel"], text)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if not self._has_run:
            return
        if not self._verdicts:
            terminalreporter.write_line(
                "specrun: audit: no test launched a Triton kernel, so nothing was checked", bold=True
            )
            return
        total = _tally(sum(self._verdicts.values(), Counter()))
        kernels, targets = counted(len(self._verdicts), "kernel"), " and ".join(self._targets)
        terminalreporter.write_line(
            f"specrun: audit on {targets}: {kernels}, {total}; {self._seconds:.1f} s", bold=True
        )
        lines = [f"  {kernel}: {_tally(verdicts)}" for kernel, verdicts in sorted(self._verdicts.items())]
        lines += [
            f"specrun: not checked in {', '.join(sorted(kernels))}: {text}"
            for text, kernels in sorted(self._unchecked.items())
        ]
        lines += [f"specrun: in {kernel}, {text}" for kernel, text in sorted(self._weaknesses.items())]
        for line in lines:
            terminalreporter.write_line(printable(line))


def _tally(verdicts: Counter[str]) -> str:
    parts = ["1 launch" if verdicts.total() == 1 else f"{verdicts.total()} launches"]
    if faulty := verdicts["failed"] + verdicts["crashed"]:
        parts.append(f"{faulty} with a finding")
    if verdicts["skipped"]:
        parts.append(f"{verdicts['skipped']} not checked")
    return ", ".join(parts)
