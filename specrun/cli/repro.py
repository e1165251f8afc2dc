"""Write one case as a script that needs only torch, Triton and your own code, and fails as the case does."""

import argparse
import sys
from pathlib import Path

from specrun.cli.lookup import case_id, find_case, project_of
from specrun.cli.shrink import add_search_options, listed_outcome, shrunk
from specrun.conditions.domain import describe_sizes
from specrun.model.case import Case
from specrun.model.options import DECIDING, add_options, is_exploring, rerun_command
from specrun.pool.messages import CannotRun
from specrun.pool.settings import settings_from
from specrun.report.files import ReportError, check_replaceable, replace_file
from specrun.spec import CaseRef, Spec
from specrun.tools.repro import reproduce
from specrun.tools.repro.script import DATA_MARK, SCRIPT_MARK, Script
from specrun.util.errors import CommandError
from specrun.util.files import is_unedited, signed
from specrun.util.wording import say

MOST_DATA_IN_A_SCRIPT = 2**18  # characters
_SIGNED = "# `specrun repro -o` replaces this file for as long as it is unedited. Checksum: "


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="a case's id, as 'specrun list' prints it")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="default: standard output")
    add_options(parser.add_argument, DECIDING)
    parser.add_argument("--no-guards", action="store_true", help="no guard zones, for a fault that is no stray access")
    parser.add_argument("--shrink", action="store_true", help="write the smallest case that fails in the same way")
    add_search_options(parser)


def run(arguments: argparse.Namespace) -> int:
    if not arguments.shrink and (arguments.axis or arguments.budget):
        raise CommandError("--axis and --budget need --shrink", status=2)
    spec, ref = find_case(arguments.id)
    project = project_of(spec.path)
    try:
        settings = settings_from(arguments, project.root, project.level)
    except ValueError as error:
        raise CommandError(str(error), status=2) from None
    case, remark = _case_to_write(spec, ref, arguments)
    title = rerun_command(case_id(spec, ref), arguments) + remark
    try:
        script = reproduce(case, title, settings, project, guards=not arguments.no_guards)
    except CannotRun as error:
        raise CommandError(str(error)) from None
    if arguments.output:
        save(script, arguments.output)
    else:
        sys.stdout.write(script.text())
    for note in script.notes:
        say(note)
    return 0


def _case_to_write(spec: Spec, ref: CaseRef, arguments: argparse.Namespace) -> tuple[Case, str]:
    """With what the script's heading must add to the id."""
    if arguments.spec_target == "gpu":  # a script may be written for a GPU that is not here
        arguments = argparse.Namespace(**{**vars(arguments), "spec_target": "auto"})
    if arguments.shrink:
        case = shrunk(spec, ref, arguments).best.written.case
        return case, f"  # shrunk to {case.name}"
    outcome = listed_outcome(spec, ref, arguments) if ref.varies or is_exploring(arguments) else None
    if outcome and outcome.neighbour:
        return outcome.neighbour, "  # with the inputs that exploring found"
    if outcome and (sizes := outcome.sizes):
        return ref.resize(sizes).case, f"  # at {describe_sizes(sizes)}, from vary"
    return ref.build(), ""


def save(script: Script, path: Path) -> None:
    data, data_file = script.data(), path.parent / f"{path.stem}.data.json"
    is_large = len(data) > MOST_DATA_IN_A_SCRIPT
    check_replaceable(path, SCRIPT_MARK, "a script that repro wrote")
    text = signed(script.text(data_file.name if is_large else None), _SIGNED)
    old = path.read_text(encoding="utf-8-sig", errors="replace") if path.exists() else ""
    if old.strip() and not is_unedited(old, _SIGNED) and not text.startswith(old):
        raise ReportError(f"{path} may have been edited since repro wrote it; remove it, or choose another name")
    if is_large:
        check_replaceable(data_file, DATA_MARK, "the data of a script that repro wrote")
        replace_file(data_file, data)
    replace_file(path, text)
