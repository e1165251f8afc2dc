"""Print the id of every case, one a line. Problems go to standard error."""

import argparse
import sys
from pathlib import Path

from specrun.cli.lookup import load_all
from specrun.model.location import display_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", type=Path, metavar="PATH", help="specs or folders (default: .)")


def run(arguments: argparse.Namespace) -> int:
    status = 0
    for spec in load_all(arguments.paths or [Path()]):
        file = display_path(spec.path)
        sys.stdout.writelines(f"{file}::{case.name}\n" for case in spec.cases)
        for problem in spec.problems:
            print(problem, file=sys.stderr)
            status = 1
    return status
