from statistics import median
from typing import NamedTuple

import pytest

from specrun.cli import main
from specrun.model.outcome import Verdict
from specrun.model.timing import Duration, Timing
from specrun.report.files import report_text
from specrun.report.records import CaseRecord, FindingRecord, MeasurementRecord, Report, RunRecord, TargetRecord


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def specrun(project, monkeypatch, capsys):
    """Runs a command in the scratch project."""
    monkeypatch.chdir(project.folder)
    return lambda *words: Result(main(list(map(str, words))), *capsys.readouterr())


class Made:
    """Reports that no run wrote."""

    @staticmethod
    def case(name, verdict="passed", error=None, kind="values", file="specs/a.yaml", **fields):
        verdict = Verdict(verdict)
        defaults = {
            "axes": {},
            "target": 0,
            "findings": [FindingRecord(kind, "out: wrong")] * (verdict.is_failure or verdict is Verdict.XFAILED),
            "measurements": [MeasurementRecord("out", *error)] if error else [],
        }
        return CaseRecord(f"{file}::{name}", file, 3, name.partition("[")[0], verdict=verdict, **defaults | fields)

    @staticmethod
    def timing(*rounds, direction="forward", baseline=None):
        """From microseconds."""

        def duration(*microseconds):
            seconds = [each / 1e6 for each in microseconds]
            return Duration(median(seconds), min(seconds), max(seconds), seconds)

        return Timing(direction, duration(*rounds), baseline and duration(baseline))

    @staticmethod
    def report(*cases, complete=True, seed=0, shard=None, device="H100", problems=(), command="pytest"):
        run = RunRecord("2026-01-01T00:00:00+00:00", 1.0, complete, seed, shard, {}, "Linux", command=command)
        target = TargetRecord("gpu", "cuda", "sm_90", device, "3.6.0", "2.11.0")
        return Report(1, complete, [run], [target], list(problems), list(cases))

    @classmethod
    def text(cls, *cases, **how):
        return report_text(cls.report(*cases, **how))


@pytest.fixture(scope="session")
def made():
    return Made
