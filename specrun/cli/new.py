"""Write a spec to start from, for a template or for a kernel or a function in a Python file."""

import argparse
import os
import sys
from pathlib import Path

from specrun.cli.lookup import load, project_of
from specrun.model.location import display_path
from specrun.spec.discovery import is_template_file
from specrun.spec.files import absolute
from specrun.spec.problems import Invalid, Problem
from specrun.tools.scaffold import file_entry
from specrun.tools.scaffold.entry import spec_text
from specrun.tools.scaffold.template import template_entry
from specrun.util.errors import CommandError
from specrun.util.files import write_whole


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("subject", metavar="TEMPLATE|FILE.py:NAME", help="a template, a kernel or a function to test")
    parser.add_argument("-o", "--output", metavar="PATH", help="default: specs/NAME.yaml; - for standard output")


def run(arguments: argparse.Namespace) -> int:
    file, _, name = arguments.subject.rpartition(":")
    if name.endswith(".py"):
        file, name = arguments.subject, ""
    output = arguments.output
    folder = Path() if output == "-" else Path(output).parent if output else Path("specs")
    try:
        if file:
            name, keys = file_entry(absolute(file.removesuffix(":")), name, absolute(folder))
        else:
            keys = template_entry(name, absolute(folder), project_of(folder))
    except Invalid as invalid:
        raise CommandError(str(Problem(invalid.at, invalid.message))) from None
    text = spec_text({name: keys})
    if output == "-":
        print(text, end="")
    else:
        _write(Path(output) if output else _default_path(folder, name), text)
    return 0


def _default_path(folder: Path, name: str) -> Path:
    path = folder / f"{name}.yaml"
    return folder / f"{name}.spec.yaml" if is_template_file(path) else path


def _write(path: Path, text: str) -> None:
    if not project_of(path).is_spec(absolute(path), named=True):
        raise CommandError(f"{path} cannot be a spec: its name must end in .yaml or .yml, and not be a template's")
    if os.path.lexists(path):
        raise CommandError(f"{path} exists; choose another path with -o")
    try:
        write_whole(path, text)
    except OSError as error:
        raise CommandError(f"cannot write {path}: {error.strerror}") from None
    problems = load(path).problems
    print(f"wrote {display_path(path)}" + ("; left to do:" if problems else "; run it with pytest"))
    sys.stdout.writelines(f"{problem}\n" for problem in problems)
