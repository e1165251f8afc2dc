"""The summary of an audit: the kernels that were seen, their faults, and what was not checked in which."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from specrun.util.wording import counted

LOST = "the results of a process could not be kept in the temporary folder, so findings may be missing"
GENERATED = "the kernels that Inductor generated"  # a model has hundreds, under names that tell its author little


class AuditTally:
    def __init__(self) -> None:
        self._targets: dict[str, None] = {}
        self._kernels: set[str] = set()
        self._verdicts: dict[str, Counter[str]] = defaultdict(Counter)  # of launches, by kernel
        self._unchecked: dict[str, set[str]] = defaultdict(set)  # kernels, by text
        self._weaknesses: dict[str, str] = {}  # the first of each kernel
        self._faults: dict[str, str] = {}  # the first headline of each, by its key
        self._tests: dict[str, dict[str, None]] = defaultdict(dict)  # that each fault fails
        self._seconds = 0.0
        self.gaps: set[str] = set()  # processes that were not checked
        self.is_intact = True

    def add(self, digest: Iterable[Mapping[str, Any]]) -> None:
        """From `AuditedTest.digest`."""
        for each in digest:
            self._targets[each["target"]] = None
            self._kernels.add(each["kernel"])
            kernel, name = (GENERATED, GENERATED) if each["is_generated"] else (each["kernel"], each["name"])
            self._verdicts[kernel][each["verdict"]] += each["count"]
            self._seconds += each["seconds"]
            for text in each["unchecked"]:
                self._unchecked[text].add(name)
            for text in each["weaknesses"]:
                self._weaknesses.setdefault(each["kernel"], text)

    def add_faults(self, faults: Mapping[str, str], test: str | None = None) -> bool:
        """From `AuditedTest.faults`. Returns whether any is new."""
        known = len(self._faults)
        for key, headline in faults.items():
            self._faults.setdefault(key, headline)
            if test:
                self._tests[key][test] = None
        return len(self._faults) > known

    @property
    def is_red(self) -> bool:
        """A failure of specrun's own is not covered by a test's xfail or skip."""
        return bool(self._faults) or not self.is_intact or any(each["error"] for each in self._verdicts.values())

    def why_nothing_was_checked(self) -> str:
        """Empty if a launch was."""
        verdicts = sum(self._verdicts.values(), Counter())
        if verdicts.total() > verdicts["skipped"]:  # an error has its own status
            return ""
        return "the audit could check none of the launches that it saw" if verdicts else "the audit saw no launch"

    def headline(self) -> str | None:
        """None if nothing was launched."""
        if not self._verdicts:
            return None
        total = _launches(sum(self._verdicts.values(), Counter()))
        kernels, targets = counted(len(self._kernels), "kernel"), " and ".join(self._targets)
        return f"specrun: audit on {targets}: {kernels}, {total}; {self._seconds:.1f} s"

    def lines(self) -> Iterator[str]:
        """Those below the headline."""
        for kernel, verdicts in sorted(self._verdicts.items()):
            yield f"  {kernel}: {_launches(verdicts)}"
        for text, kernels in sorted(self._unchecked.items()):
            yield f"specrun: not checked in {', '.join(sorted(kernels))}: {text}"
        for text in sorted(self.gaps):
            yield f"specrun: not checked: {text}"
        for kernel, text in sorted(self._weaknesses.items()):
            yield f"specrun: in {kernel}, {text}"
        if self._faults:
            yield f"specrun: {counted(len(self._faults), 'fault')}:"
        for key, headline in self._faults.items():
            first, *others = self._tests[key] or [""]
            more = f" and {counted(len(others), 'other test')}" if others else ""
            yield f"  {headline}; in {first}{more}" if first else f"  {headline}"
        if not self.is_intact:
            yield f"specrun: {LOST}"


def _launches(verdicts: Counter[str]) -> str:
    parts = ["1 launch" if verdicts.total() == 1 else f"{verdicts.total()} launches"]
    if faulty := verdicts["failed"] + verdicts["crashed"]:
        parts.append(f"{faulty} with a finding")
    if verdicts["error"]:
        parts.append(f"{verdicts['error']} on which specrun itself failed")
    if verdicts["skipped"]:
        parts.append(f"{verdicts['skipped']} not checked")
    return ", ".join(parts)
