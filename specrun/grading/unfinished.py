"""The results of a run that has not ended, for the same command to go on from."""

import hashlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from specrun.model.settings import Settings
from specrun.report.files import ReportError, read_report, replace_file, report_text
from specrun.report.outcomes import target_record
from specrun.report.records import VERSION, CaseRecord, Report
from specrun.tools.grade.grader import Grader, Terms


class Unfinished:
    """A report for each candidate, under a name that changes with whatever could change its verdict."""

    def __init__(self, grader: Grader, settings: Settings, terms: Terms, names: dict[Path, str]) -> None:
        deadlines = [each.case.timeout for each in grader.problem.questions]
        run = repr((grader.target, replace(settings, jobs=None), replace(terms, clock=None), deadlines)).encode()
        run += b"".join(map(digest_of, grader.problem.files))
        self._target, self._files = target_record(grader.target), {}
        for candidate, name in names.items():
            digest = hashlib.sha256(run + repr(name).encode(errors="replace") + digest_of(candidate)).hexdigest()
            self._files[candidate] = settings.work_folder / "graded" / f"{digest[:32]}.json"

    def read(self, candidate: Path) -> list[CaseRecord]:
        with suppress(ReportError):
            return read_report(self._files[candidate]).cases
        return []

    def write(self, candidate: Path, cases: list[CaseRecord]) -> None:
        with suppress(ReportError):  # it only saves time
            replace_file(self._files[candidate], report_text(Report(VERSION, True, [], [self._target], [], cases)))

    def clear(self) -> None:
        for file in self._files.values():
            file.unlink(missing_ok=True)


def digest_of(file: Path) -> bytes:
    """A file that cannot be read is for its own run to report."""
    with suppress(OSError):
        return hashlib.sha256(file.read_bytes()).digest()
    return b""
