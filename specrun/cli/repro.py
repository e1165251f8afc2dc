"""Write one case as a script that needs only torch, Triton and your own code, and fails as the case does."""

import argparse
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path

from specrun.cli.lookup import case_id, find_case, project_of
from specrun.cli.reports import write
from specrun.conditions.language import ConditionError
from specrun.model.case import Case
from specrun.model.signals import Signal, SpecError
from specrun.model.target import parse_target
from specrun.tools.repro import SCRIPT_MARK, Request, helpers_to_freeze, script
from specrun.util.errors import CommandError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="a case's id, as 'specrun list' prints it")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="default: standard output")
    parser.add_argument("--spec-seed", type=int, default=0, metavar="N", help="as given to pytest")
    parser.add_argument("--spec-target", default="auto", metavar="TARGET", help="as given to pytest")
    parser.add_argument(
        "--no-guards", action="store_true", help="a shorter script, for a fault that is no stray read or write"
    )


def run(arguments: argparse.Namespace) -> int:
    try:
        parse_target(arguments.spec_target)
    except ValueError as error:
        raise CommandError(f"--spec-target: {error}", status=2) from None
    spec, ref = find_case(arguments.id)
    name, case, root = case_id(spec, ref), ref.build(), project_of(spec.path).root
    if case.backend != "triton":
        raise CommandError(f"{name} has the backend {case.backend}, and repro writes scripts only for triton")
    roots = (Path.cwd(), root, root / "src")
    request = Request(name, arguments.spec_seed, arguments.spec_target, not arguments.no_guards, roots)
    try:
        text = shortest_script(case, request)
    except (ConditionError, SpecError, OSError, SyntaxError) as error:  # of a file that the spec names, or of a `when`
        raise CommandError(f"{name}: {error}") from None
    if arguments.output:
        write(arguments.output, text, SCRIPT_MARK, "a script that repro wrote")
    else:
        sys.stdout.write(text)
    return 0


def shortest_script(case: Case, request: Request) -> str:
    """Helpers that make a few values can take more lines than the values do."""
    scripts = [script(case, request)]
    if helpers := helpers_to_freeze(case):
        # Without torch here, or with a setup that needs a GPU, the script that calls the helpers is just as right.
        with suppress(Exception, Signal), redirect_stdout(sys.stderr):
            from specrun.tools.repro.freezing import frozen

            scripts.append(script(frozen(case, request.seed, helpers), request))
    return min(scripts, key=lambda text: text.count("\n"))
