"""`specrun.grade`, which a training loop calls again and again."""

import atexit
import hashlib
import os
import tempfile
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from specrun.cli.lookup import project_of
from specrun.cli.serving import on_the_path
from specrun.grading.grades import Grade, grade_of, records_of, started
from specrun.grading.unfinished import digest_of
from specrun.model.checks import level_named
from specrun.model.settings import Settings
from specrun.model.target import Target, parse_target
from specrun.pool.fork_servers import ForkServers
from specrun.pool.messages import CannotRun
from specrun.pool.settings import work_folder
from specrun.spec.files import absolute
from specrun.spec.project import Project
from specrun.tools.grade.grader import Grader, Terms
from specrun.tools.grade.problems import Assignment, read_problem
from specrun.util.errors import CommandError

MOST_PROBLEMS = 1024  # whose answers are kept
_graders: dict[tuple[object, ...], Grader] = {}
_one_call_at_a_time = threading.Lock()  # each fills the machine, and times its candidates alone
_lasting_thread = ThreadPoolExecutor(1)  # a fork server ends with the thread that started it


def graded(
    problem: str | os.PathLike[str],
    sources: Iterable[str | os.PathLike[str]],
    level: str,
    target: str,
    seed: int,
    timeout: float | None,
    torch_share: float,
    explore: bool | float,
) -> list[Grade]:
    if isinstance(sources, str | os.PathLike):
        raise TypeError("sources must be a list, even of one candidate")
    chosen_level = level_named(level)
    if not 0 <= torch_share <= 1 or not explore >= 0 or (timeout is not None and not timeout > 0):
        raise ValueError("torch_share must lie from 0 to 1, timeout above 0, and explore be true, false or seconds")
    path = absolute(os.fspath(problem))
    terms = Terms(torch_share, bool(explore), None if isinstance(explore, bool) else explore)
    try:
        project = project_of(path)
        assignment = read_problem(path, project, timeout)
        settings = Settings(work_folder(project.root), parse_target(target), seed, chosen_level)
        with _one_call_at_a_time, on_the_path(project):
            return _grades(_grader(assignment, settings, terms), sources, project)
    except CommandError as error:
        raise ValueError(str(error)) from None
    except CannotRun as error:
        _servers.cache_clear()  # so that the next call starts afresh
        _graders.clear()
        raise RuntimeError(str(error)) from None


def _grades(grader: Grader, sources: Iterable[str | os.PathLike[str]], project: Project) -> list[Grade]:
    with tempfile.TemporaryDirectory(prefix="specrun-", ignore_cleanup_errors=True) as folder:
        files = [_as_a_file(source, Path(folder)) for source in sources]
        grades = {}
        for file, outcomes in grader.graded(list(dict.fromkeys(files))):
            grades[file] = grade_of(grader, file.name, records_of(grader, file.name, file, outcomes, project.root))
    return [grades[file] for file in files]


def _as_a_file(source: str | os.PathLike[str], folder: Path) -> Path:
    """Triton reads a kernel from its file. Equal sources get one file, and so are graded once."""
    if not isinstance(source, str):
        return absolute(os.fspath(source))
    data = source.encode(errors="surrogatepass")
    file = folder / f"{hashlib.sha256(data).hexdigest()[:16]}.py"
    file.write_bytes(data)
    return file


def _grader(problem: Assignment, settings: Settings, terms: Terms) -> Grader:
    deadlines = tuple(each.case.timeout for each in problem.questions)
    key = (problem.path, tuple(map(digest_of, problem.files)), deadlines, settings, terms)
    if key not in _graders:
        if len(_graders) >= MOST_PROBLEMS:
            del _graders[next(iter(_graders))]
        _graders[key] = started(_servers(settings.target), settings, problem, terms)
    return _graders[key]


@cache
def _servers(target: Target | None) -> ForkServers:
    servers = _lasting_thread.submit(ForkServers, Settings(Path(), target)).result()
    atexit.register(servers.close)
    return servers
