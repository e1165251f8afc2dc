"""For the commands that run cases without pytest."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from specrun.pool.fork_servers import ForkServers
from specrun.pool.messages import CannotRun
from specrun.pool.settings import settings_from
from specrun.spec.project import Project
from specrun.util.errors import CommandError


@contextmanager
def on_the_path(project: Project) -> Iterator[None]:
    """What pytest would put there: its `pythonpath`, and the root for a conftest or `python -m pytest`."""
    path = sys.path[:]
    sys.path[:] = [*map(str, project.python_path), *path, str(project.root)]
    try:
        yield
    finally:
        sys.path[:] = path


@contextmanager
def serving(project: Project, arguments: argparse.Namespace) -> Iterator[ForkServers]:
    with on_the_path(project):
        try:
            servers = ForkServers(settings_from(arguments, project.root, project.level))
        except (ValueError, CannotRun) as error:
            raise CommandError(str(error), status=2) from None
        try:
            yield servers
        except CannotRun as error:
            raise CommandError(str(error)) from None
        finally:
            servers.close()
