"""For `validate`: holds files of known failures against the specs that they may mean."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from specrun.cli.lookup import load, project_of
from specrun.known.file import Known, load_known
from specrun.known.matching import match
from specrun.report.outcomes import file_in_id
from specrun.spec import Problem, Spec
from specrun.spec.discovery import find_yaml, is_known_file
from specrun.util.resources import data_folder


def known_files(paths: Iterable[Path]) -> list[Path]:
    """Those among the paths, and those below them."""
    found = (find_yaml(path, project_of(path).skipped) if os.path.isdir(path) else [path] for path in paths)
    return list(dict.fromkeys(file for files in found for file in files if is_known_file(file)))


def check_known(path: Path, loaded: Sequence[Spec]) -> Spec:
    """As a spec without cases. `loaded` are the specs that the command line named."""
    known = load_known(path)
    specs = dict(_specs_for(known, path, loaded)) if known.rules else {}
    project, cases = project_of(path), [(file, ref) for file, spec in specs.items() for ref in spec.cases]
    _, unmatched = match(known.rules, cases, None if project.is_configured else project.root)
    # A broken spec has no cases, and so may be the real cause.
    causes: list[Problem] = [problem for spec in specs.values() for problem in spec.problems if unmatched]
    return Spec(path, (), (*causes, *sorted([*known.problems, *unmatched])), (path,))


def _specs_for(known: Known, path: Path, loaded: Sequence[Spec]) -> Iterator[tuple[str, Spec]]:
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
