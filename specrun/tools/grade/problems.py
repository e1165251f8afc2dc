"""What the candidates are to solve, as the cases that a pool runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from specrun.model.case import Case
from specrun.model.location import Location, display_path
from specrun.spec import CaseRef, load_spec
from specrun.spec.project import Project
from specrun.util.errors import CommandError

MODULE_SECONDS = 120.0  # for one candidate of a problem in KernelBench's format


@dataclass(frozen=True)
class Question:
    """One case of a problem. Without `ref`, the problem is in KernelBench's format and the case only names its file."""

    case: Case
    ref: CaseRef | None = None


@dataclass(frozen=True)
class Assignment:
    path: Path
    questions: Sequence[Question]
    files: Sequence[Path]  # all that were read


def read_problem(path: Path, project: Project, timeout: float | None) -> Assignment:
    """`path` is absolute. Raises `CommandError`."""
    if not path.is_file():
        raise CommandError(f"{display_path(path)}: no such file; the problem comes first, then the candidates", 2)
    if path.suffix == ".py":
        case = Case(name="ModelNew", entry="ModelNew", at=Location(str(path), 1), axes={}, seed=0)
        return Assignment(path, [Question(replace(case, timeout=timeout or MODULE_SECONDS))], [path])
    if path.suffix not in (".yaml", ".yml"):
        raise CommandError(f"{display_path(path)}: a problem is a spec, or a Python file in KernelBench's format", 2)
    spec = load_spec(path, project.template_dirs, is_problem=True)
    if spec.problems:
        raise CommandError("\n".join(map(str, spec.problems)), 2)
    questions = []
    for ref in spec.cases:
        case = ref.build()
        if case.call is None:
            where = f"{display_path(path)}:{case.at.line}"
            raise CommandError(f"{where}: entry '{case.entry}' has no `call`, so a candidate has nothing to supply", 2)
        questions.append(Question(replace(case, timeout=timeout or case.timeout), ref))
    return Assignment(path, questions, spec.files)
