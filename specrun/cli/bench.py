"""Time the cases of specs on the GPU, each once it has passed. The exit status is 1 if one fails, or none is timed."""

import argparse
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from specrun.cli.lookup import case_id, load_all, project_of
from specrun.cli.options import Keywords, add_keywords
from specrun.cli.serving import serving
from specrun.model.options import DECIDING, add_options, rerun_command
from specrun.model.outcome import Outcome
from specrun.model.target import Mode
from specrun.pool import hardware
from specrun.pool.fork_servers import ForkServers
from specrun.report import timings
from specrun.report.outcomes import case_record, file_in_id, kernel_text, run_record, target_record, with_outcome
from specrun.report.outputs import check_outputs, write_outputs
from specrun.report.records import VERSION, CaseRecord, ProblemRecord, Report
from specrun.report.text import describe_failure
from specrun.spec import CaseRef, Spec, load_spec
from specrun.spec.files import absolute
from specrun.tools.bench import benchmark
from specrun.tools.bench.sampling import Clock
from specrun.util.errors import CommandError
from specrun.util.wording import counted, did_you_mean, printable

NO_GPU = "specrun bench needs a GPU, and torch finds none here"


class Chosen(NamedTuple):
    spec: Spec
    ref: CaseRef


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="*", metavar="PATH", help="specs, folders, or ids of entries or cases (default: .)"
    )
    add_keywords(parser)
    parser.add_argument(
        "--rounds",
        type=_rounds,
        default=timings.FEWEST_ROUNDS,
        metavar="N",
        help="how many processes time each case (default: %(default)s, the fewest that diff can judge by)",
    )
    add_options(parser.add_argument, ("--spec-json", "--spec-html", *DECIDING, "--spec-jobs"))


def _rounds(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number, 1 or more")
    return int(text)


def run(arguments: argparse.Namespace, clock: Clock | None = None) -> int:
    """A `clock` stands in for the GPU's, and then any target that runs kernels will do."""
    if not clock and not hardware.may_have_gpu():
        raise CommandError(NO_GPU)
    wanted = arguments.paths or ["."]
    chosen, broken = _choose(wanted, arguments.k)
    outputs = [Path(name) if name else None for name in (arguments.spec_json, arguments.spec_html)]
    check_outputs(*outputs)
    project = project_of(absolute(wanted[0].partition("::")[0]))
    with serving(project, arguments) as servers:
        if not clock:
            _require_gpu(servers)
        problems = [ProblemRecord(file_in_id(spec.path, project.root), _problems(spec)) for spec in broken]
        record = run_record(arguments.spec_seed, servers.settings.level, command="bench")
        report, began = Report(VERSION, False, [record], [], problems, []), time.perf_counter()
        write_outputs(report, *outputs)  # left there, an earlier run's files could be taken for this one's
        try:
            _measure(chosen, servers, arguments, clock, report, project.root)
            report.complete = record.complete = True
        finally:
            record.seconds = round(time.perf_counter() - began, 3)
            write_outputs(report, *outputs)
            print(*map(printable, _summary(report)), sep="\n")
    has_failed = broken or any(case.verdict.is_failure for case in report.cases)
    return 1 if has_failed or not any(case.timings for case in report.cases) else 0


def _require_gpu(servers: ForkServers) -> None:
    if (asked := servers.settings.target) and asked.mode is not Mode.GPU:
        raise CommandError("specrun bench needs a GPU, and --spec-target or TRITON_INTERPRET asks for none")
    if servers.machine.result().target.mode is not Mode.GPU:
        raise CommandError(NO_GPU)


def _choose(wanted: Sequence[str], expression: str) -> tuple[list[Chosen], list[Spec]]:
    """The cases, and the specs that have problems."""
    keywords = Keywords(expression)
    chosen, broken = {}, {}
    for path, _, name in (each.partition("::") for each in wanted):
        for spec in load_all(
            [Path(path)], lambda files, dirs: [load_spec(each, dirs, for_bench=True) for each in files]
        ):
            refs = [ref for ref in spec.cases if name in (ref.name, ref.entry, "")]
            if spec.problems:
                broken[spec.path] = spec
            elif name and not refs:
                hint = did_you_mean(name, {each for ref in spec.cases for each in (ref.entry, ref.name)}, or_list=True)
                raise CommandError(printable(f"{path} has no case '{name}' to time{hint}"), status=2)
            for ref in refs:
                if keywords.select(ref):
                    chosen[spec.path, ref.name] = Chosen(spec, ref)
    said = "\n".join(map(_problems, broken.values()))
    if not chosen:
        raise CommandError(said or "specrun: no case is selected")
    if said:
        print(said, file=sys.stderr)
    return list(chosen.values()), list(broken.values())


def _problems(spec: Spec) -> str:
    return "\n".join(map(str, spec.problems))


def _measure(
    chosen: list[Chosen],
    servers: ForkServers,
    arguments: argparse.Namespace,
    clock: Clock | None,
    report: Report,
    root: Path,
) -> None:
    """The report is kept up with every step, so that Ctrl-C loses nothing."""
    cases = [ref.build() for _, ref in chosen]
    for position, outcome in benchmark(cases, servers, arguments.rounds, _say, clock):
        spec, ref = chosen[position]
        record = with_outcome(case_record(ref, file_in_id(spec.path, root)), outcome, root)
        record.target = report.number_of(target_record(outcome.target)) if outcome.target else None
        record.kernel = kernel_text(cases[position], root) if outcome.findings else None
        report.cases[position : position + 1] = [record]
        if outcome.verdict.is_failure:
            _print_failure(case_id(spec, ref), ref, outcome, arguments)


def _say(text: str) -> None:
    print(f"specrun: {text}", file=sys.stderr, flush=True)


def _print_failure(name: str, ref: CaseRef, outcome: Outcome, arguments: argparse.Namespace) -> None:
    rerun = "specrun bench" + rerun_command(name, arguments).removeprefix("pytest")  # which lacks the sizes of `bench`
    print(outcome.verdict, printable(name))
    print(describe_failure(ref.build(), outcome, rerun), flush=True)


def _summary(report: Report) -> Iterator[str]:
    timed = [case for case in report.cases if case.timings]
    for file, cases in groupby(timed, key=lambda case: case.file):
        yield from ("", file, *(f"  {line}" for line in timings.table(list(cases))))
    yield ""
    for note, count in Counter(note for case in report.cases for note in _notes(case)).most_common():
        yield f"specrun: {note[0]} in {counted(count, 'case')}: {note[1]}"
    verdicts = Counter(case.verdict for case in report.cases).most_common()
    counts = ", ".join(f"{word}: {count}" for word, count in (("timed", len(timed)), *verdicts))
    yield f"specrun: {counts} ({report.runs[0].seconds:.1f} s{'' if report.complete else ', incomplete'})"


def _notes(case: CaseRecord) -> Iterator[tuple[str, str]]:
    yield from (("not timed", each) for each in case.untimed)
    yield from (("weak check", each) for each in case.weaknesses)
    if case.reason:
        yield str(case.verdict), case.reason
