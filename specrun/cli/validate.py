"""Check specs without running them, and print every problem. The exit status is 1 if there is one."""

import argparse
import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from specrun.cli.known_files import check_known, known_files
from specrun.cli.lookup import load_all, project_of
from specrun.cli.side_by_side import check_specs
from specrun.model.location import display_path
from specrun.spec import Problem, Spec, load_spec
from specrun.spec.discovery import is_template_file
from specrun.spec.files import absolute
from specrun.spec.loading import check_template


@dataclass
class Totals:
    files: int = 0
    cases: int = 0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="*", type=Path, metavar="PATH", help="specs, templates, known failures or folders (default: .)"
    )
    parser.add_argument("--format", choices=_FORMATS, default="text", help="how problems are printed (default: text)")
    parser.add_argument(
        "--changed",
        action="store_true",
        help="the paths are changed files of any kind: check the specs among them and the specs that use them",
    )


def run(arguments: argparse.Namespace) -> int:
    paths = [absolute(path) for path in arguments.paths or [Path()]]
    totals = Totals()
    problems: dict[Problem, None] = {}
    for spec in _checked_files(paths, arguments.changed):
        problems |= dict.fromkeys(spec.problems)
        totals.files += 1
        totals.cases += len(spec.cases)
    _FORMATS[arguments.format](list(problems), totals)
    return 1 if problems else 0


def _checked_files(paths: Sequence[Path], changed: bool) -> Iterator[Spec]:
    known = known_files(paths)
    specs = _affected_specs([path for path in paths if not _holds_only(known, path)], changed, needs_cases=bool(known))
    if not known:
        return specs
    loaded = list(specs)
    return iter([*loaded, *(check_known(path, loaded) for path in known)])


def _holds_only(known: Sequence[Path], path: Path) -> bool:
    """Such a folder is no mistake, though it has no specs."""
    has_known = any(file.is_relative_to(path) for file in known)
    return has_known and (path in known or not any(project_of(path).specs_under(path)))


def _affected_specs(paths: Sequence[Path], changed: bool, *, needs_cases: bool) -> Iterator[Spec]:
    templates = [path for path in paths if is_template_file(path) and os.path.isfile(path)]
    used = {*templates, *(path for path in paths if changed and path.suffix == ".py")}
    named = [path for path in paths if path not in used]
    if changed:
        named = [path for path in named if os.path.isfile(path) and project_of(path).is_spec(path, named=False)]
    seen: set[Path] = set()
    for spec in load_all(named) if needs_cases else load_all(named, check_specs):
        seen.update(spec.files)
        yield spec
    for project in dict.fromkeys(project_of(folder) for folder in sorted({Path.cwd(), *(p.parent for p in templates)})):
        for path in project.specs_under(project.root) if used else ():
            if path not in seen and used.intersection((spec := load_spec(path, project.template_dirs)).files):
                seen.update(spec.files)
                yield spec
    yield from (check_template(path, project_of(path).template_dirs) for path in templates if path not in seen)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _summary(problems: Sequence[Problem], totals: Totals) -> None:
    found = _count(len(problems), "problem") if problems else f"{_count(totals.cases, 'case')}, no problems"
    sys.stdout.flush()
    print(f"{_count(totals.files, 'file')} checked: {found}", file=sys.stderr)


def _text(problems: Sequence[Problem], totals: Totals) -> None:
    for problem in problems:
        print(problem)
    _summary(problems, totals)


def _json(problems: Sequence[Problem], totals: Totals) -> None:
    listed = [{**one.at._asdict(), "file": display_path(one.at.file), "message": one.message} for one in problems]
    print(json.dumps({**asdict(totals), "problems": listed}, indent=2))


def _github(problems: Sequence[Problem], totals: Totals) -> None:
    for problem in problems:
        file = _escaped(display_path(problem.at.file), "%\r\n:,")
        message = _escaped(problem.message, "%\r\n")
        print(f"::error file={file},line={problem.at.line},col={problem.at.column},title=specrun::{message}")
    _summary(problems, totals)


def _escaped(text: str, special: str) -> str:
    """So that text from a spec cannot end the workflow command, or start another."""
    return "".join(f"%{ord(character):02X}" if character in special else character for character in text)


_FORMATS: dict[str, Callable[[Sequence[Problem], Totals], None]] = {"text": _text, "json": _json, "github": _github}
