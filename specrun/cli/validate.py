"""Check specs without running them, and print every problem. The exit status is 1 if there is one."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from specrun.cli.lookup import load, load_all, project_of
from specrun.known.file import KnownFile, load_known
from specrun.known.matching import match
from specrun.model.location import display_path
from specrun.pool.hardware import cores
from specrun.report.outcomes import file_in_id
from specrun.spec import Problem, Spec, load_spec
from specrun.spec.discovery import YAML_SUFFIXES, find_yaml, is_known_file, is_side_file, is_template_file
from specrun.spec.files import absolute
from specrun.spec.loading import check_template
from specrun.util.resources import data_folder

FILES_PER_PROCESS = 4
MOST_PROCESSES = 8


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
    paths = [absolute(path) for path in arguments.paths]
    if arguments.changed:
        paths = [path for path in (*paths, *_deleted_files()) if not is_side_file(path)]
    elif not paths:
        paths = [Path.cwd()]
    totals = Totals()
    problems: dict[Problem, None] = {}
    for spec in _checked_files(paths, arguments.changed):
        problems |= dict.fromkeys(spec.problems)
        totals.files += 1
        totals.cases += len(spec.cases)
    _FORMATS[arguments.format](list(problems), totals)
    return 1 if problems else 0


def _deleted_files() -> list[Path]:
    """pre-commit hands a hook only the files that exist, so git is asked for the others."""
    ends = [os.environ.get(f"PRE_COMMIT_{end}_REF") for end in ("FROM", "TO")]
    between = f"{ends[0]}...{ends[1]}" if all(ends) else "--cached"
    command = ["git", "diff", "--name-only", "--relative", "--no-renames", "--diff-filter=D", "-z", between, "--"]
    try:
        names = subprocess.run(command, capture_output=True, check=True).stdout.split(b"\0")
    except (OSError, subprocess.CalledProcessError):  # no git, or no repository
        return []
    return [absolute(os.fsdecode(name)) for name in names if name]


def _checked_files(paths: Sequence[Path], changed: bool) -> Iterator[Spec]:
    known = _known_files(paths)
    specs = _affected_specs([path for path in paths if not _holds_only(known, path)], changed, needs_cases=bool(known))
    if not known:
        return specs
    loaded = list(specs)
    return iter([*loaded, *(_check_known(path, loaded) for path in known)])


def _holds_only(known: Sequence[Path], path: Path) -> bool:
    """Such a folder is no mistake, though it has no specs."""
    has_known = any(file.is_relative_to(path) for file in known)
    return has_known and (path in known or not any(project_of(path).specs_under(path)))


def _affected_specs(paths: Sequence[Path], changed: bool, *, needs_cases: bool) -> Iterator[Spec]:
    templates = [path for path in paths if is_template_file(path) and os.path.isfile(path)]
    used = {*templates, *(path for path in paths if changed and path.suffix == ".py")}
    named = [path for path in paths if path not in used]
    # Nothing tells which specs used a template that is gone, so all are checked.
    lost_template = changed and any(is_template_file(path) and not os.path.exists(path) for path in paths)
    if changed:
        named = _specs_among([path for path in named if os.path.isfile(path)])
    seen: set[Path] = set()
    for spec in load_all(named) if needs_cases else load_all(named, _check_side_by_side):
        seen.update(spec.files)
        yield spec
    for project in dict.fromkeys(project_of(folder) for folder in sorted({Path.cwd(), *(p.parent for p in templates)})):
        for path in project.specs_under(project.root) if used or lost_template else ():
            if path in seen:
                continue
            spec = load_spec(path, project.template_dirs)
            if lost_template or _real(used) & _real(spec.files):
                seen.update(spec.files)
                yield spec
    checked = _real(seen) if templates else set()
    for path in templates:
        if os.path.realpath(path) not in checked:
            yield check_template(path, project_of(path).template_dirs)


def _specs_among(files: Sequence[Path]) -> list[Path]:
    """Git names a file where it really lies, and pytest may reach it through a link."""
    specs = [path for path in files if project_of(path).is_spec(path, named=False)]
    if others := _real(path for path in files if path.suffix.lower() in YAML_SUFFIXES) - _real(specs):
        project = project_of(Path.cwd())
        specs += [path for path in project.specs_under(project.root) if os.path.realpath(path) in others]
    return specs


def _real(paths: Iterable[Path]) -> set[str]:
    return {os.path.realpath(path) for path in paths}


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


def _known_files(paths: Iterable[Path]) -> list[Path]:
    """The files of known failures among the paths, and those below them."""
    found = (find_yaml(path, project_of(path).skipped) if os.path.isdir(path) else [path] for path in paths)
    return list(dict.fromkeys(file for files in found for file in files if is_known_file(file)))


def _check_known(path: Path, loaded: Sequence[Spec]) -> Spec:
    """Holds the file against the specs that it may mean, and gives it as a spec without cases.

    `loaded` are the specs that the command line named.
    """
    known = load_known(path)
    specs = dict(_specs_for(known, path, loaded)) if known.rules else {}
    project, cases = project_of(path), [(file, ref) for file, spec in specs.items() for ref in spec.cases]
    _, unmatched = match(known.rules, cases, None if project.is_configured else project.root)
    # A broken spec has no cases, and so may be the real cause.
    causes: list[Problem] = [problem for spec in specs.values() for problem in spec.problems if unmatched]
    return Spec(path, (), (*causes, *sorted([*known.problems, *unmatched])), (path,))


def _specs_for(known: KnownFile, path: Path, loaded: Sequence[Spec]) -> Iterator[tuple[str, Spec]]:
    """The project's; and the built-in ones where a rule names their file, or the project has none."""
    project, ready = project_of(path), {spec.path: spec for spec in loaded}
    own = list(dict.fromkeys([*ready, *project.specs_under(project.root)]))
    named = {rule.file.text for rule in known.rules if rule.file}
    own += [file for name in sorted(named) if (file := project.root / name) not in own and os.path.isfile(file)]
    built_in = data_folder("specs")
    for file in find_yaml(built_in, project.skipped):
        name = file_in_id(file, built_in.parent)
        if (name in named or not own) and project.root / name not in own:
            yield name, load(file)
    for file in own:
        yield file_in_id(file, project_of(file).root), ready.get(file) or load(file)


def _check_side_by_side(files: Sequence[Path], template_dirs: Sequence[Path]) -> Iterable[Spec]:
    """In order. Their cases can only be counted: a case cannot leave the process that loaded it."""
    check = partial(_checked, template_dirs=template_dirs)
    processes = min(cores(), MOST_PROCESSES, len(files) // FILES_PER_PROCESS)
    if processes < 2 or sys.platform != "linux":  # elsewhere forking is unsafe
        return map(check, files)
    import multiprocessing  # not at the top: one file, the common case, would pay for it
    from concurrent.futures import ProcessPoolExecutor

    with ProcessPoolExecutor(processes, multiprocessing.get_context("fork")) as pool:
        return list(pool.map(check, files))


def _checked(file: Path, template_dirs: Sequence[Path]) -> Spec:
    spec = load_spec(file, template_dirs)
    counted: Any = range(len(spec.cases))
    return replace(spec, cases=counted)
