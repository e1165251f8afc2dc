"""The header and the summary: which target ran, what came of it, and where the time went."""

import time
from collections import Counter
from typing import TYPE_CHECKING, Any

import pytest

from specrun.model.exploring import Explored
from specrun.report.advice import sentences
from specrun.util.wording import counted, printable

if TYPE_CHECKING:
    from specrun.model.outcome import Outcome

MOST_UNCHECKED = 8
MOST_UNREPORTED = 20
_SUMMED = ("seconds", "compile_seconds", "cache_hits", "cache_misses", "sizes_passed")


def digest(outcome: "Outcome", report: pytest.TestReport) -> dict[str, Any]:
    """Plain data that rides on the report, and so reaches an xdist controller too."""
    # A warning filter or a mark may have overruled the verdict.
    verdict = outcome.verdict.value
    verdict = "failed" if report.failed and not outcome.verdict.is_failure else verdict
    verdict = "xfailed" if report.skipped and outcome.verdict.is_failure else verdict
    figures = {name: getattr(outcome, name) for name in _SUMMED}
    notes = {"unchecked": sentences(outcome.unchecked), "waived": [check for check, _ in outcome.waived]}
    figures["explored"] = list(outcome.explored or ())
    return {"verdict": verdict, "target": str(outcome.target), **notes, **figures}


def is_retried(report: pytest.TestReport) -> bool:
    """By pytest-rerunfailures. Only a case's last attempt counts."""
    return str(report.outcome) == "rerun"


class Summary:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._header: str | None = None
        self._verdicts: dict[str, Counter[str]] = {}
        self._unchecked: Counter[str] = Counter()
        self._waived: Counter[str] = Counter()
        self._totals = dict.fromkeys(_SUMMED, 0.0)
        self._explored = Explored()
        self._starting, self._began = 0.0, time.perf_counter()
        self._compiling_in_cases = 0.0
        self.compiled_ahead = (0, 0.0)
        self.running: dict[str, None] = {}  # node ids of cases; any that are left at the end were interrupted
        self.unreported: dict[str, Outcome] = {}  # failures that an interrupt kept from their turn

    @staticmethod
    def of(config: pytest.Config) -> "Summary | None":
        plugin = config.pluginmanager.get_plugin("specrun-summary")
        return plugin if isinstance(plugin, Summary) else None

    def begin(self, target: object, seconds_starting: float) -> None:
        self._header, self._starting, self._began = f"specrun: on {target}", seconds_starting, time.perf_counter()

    def pytest_report_collectionfinish(self) -> str | None:
        return self._header

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        if nodeid.partition("::")[0].lower().endswith((".yaml", ".yml")):
            self.running[nodeid] = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when != "setup" or not report.passed:
            self.running.pop(report.nodeid, None)
        if not (case := getattr(report, "specrun", None)) or is_retried(report):
            return
        if self._header is None:  # an xdist controller learns the target from the first report
            self.begin(case["target"], time.perf_counter() - self._began)
            if terminal := self._config.pluginmanager.get_plugin("terminalreporter"):
                terminal.write_line(self._header)
        self._verdicts.setdefault(case["target"], Counter())[case["verdict"]] += 1
        self._unchecked.update(case["unchecked"])
        self._waived.update(case["waived"])
        self._explored = self._explored.plus(Explored(*case["explored"]))
        self._compiling_in_cases += case["compile_seconds"] if case["cache_misses"] else 0.0
        for name in _SUMMED:
            self._totals[name] += case[name]

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        is_compiled = getattr(report, "specrun", {}).get("verdict") == "compiled"
        return ("passed", "c", "PASSED") if is_compiled and not hasattr(report, "wasxfail") else None

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        for name in self.running:
            terminalreporter.write_line(printable(f"specrun: interrupted while running {name}"), bold=True)
        for name, outcome in list(self.unreported.items())[:MOST_UNREPORTED]:
            said = f"{outcome.verdict} before its turn to be reported: {name}: {outcome.findings[0].message}"
            terminalreporter.write_line(printable(f"specrun: {said}"))
        if not self._verdicts:
            return
        for target, verdicts in self._verdicts.items():
            counts = ", ".join(f"{verdict}: {count}" for verdict, count in verdicts.most_common())
            terminalreporter.write_line(f"specrun: on {target}; {counts}", bold=True)
        if more_sizes := int(self._totals["sizes_passed"]):
            terminalreporter.write_line(f"specrun: vary: {counted(more_sizes, 'more size')} passed")
        if self._explored.cases:
            terminalreporter.write_line(f"specrun: explored {counted(self._explored.cases, 'case')}: {self._explored}")
        shown = self._unchecked.most_common(None if self._config.get_verbosity() > 0 else MOST_UNCHECKED)
        for check, count in shown:
            terminalreporter.write_line(f"specrun: not checked in {counted(count, 'case')}: {check}")
        if more := len(self._unchecked) - len(shown):
            terminalreporter.write_line(f"specrun: not checked: {more} more; -v lists them all")
        for check, count in self._waived.most_common():
            terminalreporter.write_line(f"specrun: waived in {counted(count, 'case')}: {check}")
        terminalreporter.write_line(f"specrun: {self._times()}")

    def _times(self) -> str:
        totals = self._totals
        parts = [
            f"{self._starting:.1f} s to start, {time.perf_counter() - self._began:.1f} s to run",
            f"cases took {totals['seconds']:.1f} s in all, {totals['compile_seconds']:.1f} s of it getting kernels",
        ]
        if wanted := totals["cache_hits"] + totals["cache_misses"]:
            found = "launch found its kernel" if wanted == 1 else "launches found their kernel"
            parts.append(f"{totals['cache_hits']:.0f} of {wanted:.0f} {found} compiled")
        ahead, seconds_ahead = self.compiled_ahead
        if compiled := ahead + totals["cache_misses"]:
            seconds = seconds_ahead + self._compiling_in_cases
            kernels = counted(int(compiled), "kernel")
            parts.append(f"{kernels} compiled in {seconds:.1f} s of all cores, {ahead} of them ahead")
        return "; ".join(parts)
