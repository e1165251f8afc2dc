"""From the command line's paths and ids to specs and cases."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from specrun.model.location import Location, display_path
from specrun.spec import CaseRef, Problem, Spec, load_spec
from specrun.spec.discovery import is_known_file, is_template_file
from specrun.spec.files import absolute
from specrun.spec.problems import Invalid
from specrun.spec.project import Project, find_project
from specrun.util.errors import CommandError
from specrun.util.resources import data_folder
from specrun.util.wording import did_you_mean

LoadMany = Callable[[Sequence[Path], Sequence[Path]], Iterable[Spec]]


def project_of(path: Path) -> Project:
    try:
        return find_project(path)
    except Invalid as invalid:
        raise CommandError(str(Problem(invalid.at, invalid.message))) from None


def load(path: Path) -> Spec:
    """With the templates that pytest would give it."""
    return load_spec(path, project_of(path).template_dirs)


def _load_each(files: Sequence[Path], template_dirs: Sequence[Path]) -> Iterable[Spec]:
    return (load_spec(file, template_dirs) for file in files)


def load_all(paths: Iterable[Path], load_many: LoadMany = _load_each) -> Iterator[Spec]:
    """Each spec once. A path that gives none comes as a spec with one problem, so that a typo cannot pass."""
    seen: set[Path] = set()
    for path in map(absolute, paths):
        project = project_of(path)
        found = list(project.specs_under(path)) if os.path.isdir(path) else [path]
        if mistake := _path_mistake(path, found, project):
            yield Spec(path, (), (Problem(Location(str(path), 1), mistake),), (path,))
            continue
        yield from load_many([file for file in found if file not in seen], project.template_dirs)
        seen.update(found)


def _path_mistake(path: Path, found: list[Path], project: Project) -> str | None:
    if not os.path.exists(path):
        neighbours = os.listdir(path.parent) if os.access(path.parent, os.R_OK) and path.parent.is_dir() else []
        return f"no such file or folder{did_you_mean(path.name, neighbours)}"
    if not found:
        rule = f"match {' '.join(project.patterns)}" if project.patterns else "lie under 'specs' or end in .spec.yaml"
        return f"no specs in this folder; they are the YAML files that {rule}"
    if path in found and is_known_file(path):
        return "this is a file of known failures, not a spec"
    if path in found and not project.is_spec(path, named=True):
        return "this file belongs to a template" if is_template_file(path) else "a spec's name ends in .yaml or .yml"
    return None


def case_id(spec: Spec, case: CaseRef) -> str:
    """As pytest's command line takes it."""
    return f"{display_path(spec.path)}::{case.name}"


def find_case(wanted: str) -> tuple[Spec, CaseRef]:
    """The one case that `path::name` means. An entry's name, or a path alone, will do if it has only one."""
    written, _, name = wanted.partition("::")
    built_in = data_folder("specs").parent / written
    path = built_in if written.startswith("specs/") and not os.path.exists(written) and built_in.is_file() else None
    if os.path.isdir(written or "."):
        raise CommandError(f"'{wanted}' is not the id of a case, such as specs/sum.yaml::row_sum[float16]")
    spec = next(load_all([path or Path(written)]))
    if spec.problems:
        raise CommandError("\n".join(map(str, spec.problems)))
    cases = [case for case in spec.cases if name in (case.name, case.entry, "")]
    if not cases:
        entry = name.partition("[")[0]
        near = [case.name for case in spec.cases if case.entry == entry] or {case.entry for case in spec.cases}
        hint = did_you_mean(name, list(near)[:5000]) or f"; 'specrun list {written}' prints the ids"
        raise CommandError(f"{written} has no case '{name}'{hint}")
    if len(cases) > 1:
        raise CommandError(f"'{wanted}' means {len(cases)} cases; name one, such as '{case_id(spec, cases[0])}'")
    return spec, cases[0]
