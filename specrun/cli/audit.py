"""Run a command, and check each Triton launch that it and its child processes make.

The exit status is 1 on a finding, 3 if a report could not be written, 5 if the command succeeded and nothing was
checked, and else the command's own.
"""

import argparse
import sys
import time
from collections import defaultdict
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from specrun.audit.audited import Audited
from specrun.audit.audited_test import AuditedKernel
from specrun.audit.process import AuditedProcess
from specrun.audit.program import end_by, run_program, signals_held
from specrun.audit.tally import AuditTally
from specrun.cli.lookup import project_of
from specrun.known.audited import AuditRules, load_rules
from specrun.model.checks import Level
from specrun.model.location import Location
from specrun.model.notes import NotChecked
from specrun.model.options import add_options, chosen_level
from specrun.model.outcome import Outcome
from specrun.report.files import ReportError
from specrun.report.outcomes import note_record, run_record
from specrun.report.outputs import check_outputs, write_outputs
from specrun.report.records import VERSION, Report
from specrun.util.errors import CommandError
from specrun.util.wording import printable

_FOUND, _NO_REPORT, _NOTHING_CHECKED = 1, 3, 5  # as pytest's statuses
_NO_LAUNCH = "specrun: audit: no process that the audit followed launched a Triton kernel"


def run(arguments: argparse.Namespace) -> int:
    options = _parsed(arguments.words)
    project = project_of(Path.cwd())
    try:
        level = chosen_level(options, project.level)
    except ValueError as error:
        raise CommandError(str(error), status=2) from None
    rules = AuditRules(load_rules(Path(name) for name in options.spec_known or ()))
    outputs = [Path(name).absolute() if name else None for name in (options.spec_json, options.spec_html)]
    check_outputs(*outputs)
    with signals_held() as blocked, closing(AuditedProcess(level, rules)) as audit:
        results = _Results(audit, level, rules, project.root, *outputs)
        status = results.finish(run_program(options.command, blocked, results.update))
    return end_by(-status) if status < 0 else status


def _parsed(words: list[str]) -> argparse.Namespace:
    usage = "specrun audit [OPTION...] -- COMMAND [ARG...]"
    parser = argparse.ArgumentParser(prog="specrun audit", usage=usage, description=__doc__)
    add_options(parser.add_argument, ("--spec-level", "--spec-known", "--spec-json", "--spec-html"))
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="COMMAND", help="such as: python train.py")
    options = parser.parse_args(words)
    if options.command[:1] == ["--"]:
        del options.command[0]
    if not options.command:
        parser.error("give a command, as in: specrun audit -- python train.py")
    return options


class _Results:
    """Shows each fault when it is first met, and keeps the reports up to date. In those, each kernel is a case."""

    def __init__(
        self, audit: AuditedProcess, level: Level, rules: AuditRules, root: Path, json: Path | None, html: Path | None
    ) -> None:
        self._audit, self._rules, self._root, self._json, self._html = audit, rules, root, json, html
        self._run, self._began = run_record(0, level, command="audit"), time.perf_counter()
        self._tally = AuditTally()
        self._gaps: dict[NotChecked, None] = {}
        self._launched: dict[tuple[Location, Outcome], Audited] = {}
        self._has_begun = False

    def update(self) -> None:
        launched, known = self._audit.take(), len(self._launched)
        for audited in launched:
            kernel = AuditedKernel(self._root, self._rules, [audited])
            self._tally.add(kernel.digest())
            if self._tally.add_faults(kernel.faults()):
                _say(*f"specrun: {kernel.describe(kernel.outcome())}".split("\n"))
            if (first := self._launched.setdefault((audited.at, audited.outcome), audited)) is not audited:
                first.seconds += audited.seconds
        self._gaps |= dict.fromkeys(self._audit.journals.take_gaps())
        # An earlier run's files go at once: left there, they could be taken for this one's.
        if not self._has_begun or len(self._launched) > known:
            with suppress(ReportError):  # the end tries again
                write_outputs(self._report(), self._json, None if self._has_begun else self._html)
            self._has_begun = True

    def finish(self, own_status: int) -> int:
        self._gaps |= dict.fromkeys(self._audit.journals.last_gaps())
        self.update()
        tally = self._tally
        tally.gaps, tally.is_intact = {gap.text for gap in self._gaps}, self._audit.journals.are_intact
        self._run.complete = own_status >= 0 and tally.is_intact
        _say(tally.headline() or _NO_LAUNCH, *tally.lines())
        status = _FOUND if tally.is_red else own_status
        if tally.is_red and own_status:
            ending = f"exited with {own_status}" if own_status > 0 else f"was ended by signal {-own_status}"
            _say(f"specrun: the command itself {ending}")
        try:
            write_outputs(self._report(), self._json, self._html)
            remark = "" if self._run.complete else " (incomplete)"
            _say(*(f"specrun: wrote {path}{remark}" for path in (self._json, self._html) if path))
        except ReportError as error:
            _say(f"specrun: {error}")
            status = status or _NO_REPORT
        has_own_audit = any(gap.code == "own-audit" for gap in self._gaps)  # whose status the command has
        if not status and not has_own_audit and (why := tally.why_nothing_was_checked()):
            _say(f"specrun: nothing was checked, so the exit status is {_NOTHING_CHECKED}: {why}")
            return _NOTHING_CHECKED
        return status

    def _report(self) -> Report:
        seconds, notes = round(time.perf_counter() - self._began, 3), list(map(note_record, self._gaps))
        report = Report(VERSION, self._run.complete, [replace(self._run, seconds=seconds, notes=notes)], [], [], [])
        by_kernel = defaultdict(list)
        for audited in self._launched.values():
            by_kernel[audited.at.file, audited.kernel].append(audited)
        for _, launched in sorted(by_kernel.items()):
            kernel = AuditedKernel(self._root, self._rules, launched)
            record, target = kernel.record(kernel.outcome(), None)
            report.cases.append(replace(record, target=report.number_of(target)))
        return report


def _say(*lines: str) -> None:
    """On standard error, as the output is the command's. If nobody reads it any more, the command still goes on."""
    if sys.stderr:
        with suppress(OSError):
            sys.stderr.write("".join(f"{printable(line)}\n" for line in lines))
            sys.stderr.flush()
