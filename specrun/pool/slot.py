"""A place for one child, filled again whenever the child is lost."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import groupby

from specrun.model.outcome import Finding, Kind, Outcome, Verdict
from specrun.pool.fork_servers import with_environment
from specrun.pool.messages import Briefing, CannotRun, Request
from specrun.pool.processes import ChildProcess, ForkServerProcess, Meanwhile, SendHelpers, do_nothing


class ChildSlot:
    def __init__(self, server: ForkServerProcess, briefing: Briefing, send_helpers: SendHelpers | None = None) -> None:
        self._server, self._briefing, self._send_helpers = server, briefing, send_helpers
        self._child: ChildProcess | None = None
        self._env: Mapping[str, str] = {}
        # Surrounds a second try to start a child, which other runners may have left no memory on the GPU.
        self.make_room: Callable[[], AbstractContextManager[None]] | None = None

    def child(self, env: Mapping[str, str] | None = None) -> ChildProcess:
        """Another `env` means another child: libraries read the environment once, at import or on opening the GPU."""
        if self._child and (not self._child.alive or (env is not None and env != self._env)):
            self.close()
        if self._child is None:
            self._env = env or {}
            self._child = self._started(with_environment(self._briefing, self._env))
        return self._child

    def _started(self, briefing: Briefing) -> ChildProcess:
        try:
            return ChildProcess(self._server, briefing, self._send_helpers)
        except CannotRun:
            if self.make_room is None:
                raise
        with self.make_room():
            return ChildProcess(self._server, briefing, self._send_helpers)

    def doing(self) -> str:
        """Any thread may ask."""
        child = self._child
        return (child and child.board.read()) or "running"

    def perform(
        self, requests: Sequence[Request], longest: float = float("inf"), meanwhile: Meanwhile = do_nothing
    ) -> Iterator[Outcome]:
        """One outcome for each request, whatever happens to the children."""
        for env, group in groupby(requests, key=lambda request: request.case.env):
            remaining = list(group)
            while remaining:
                for outcome in self._some(tuple(remaining), env, longest, meanwhile):
                    del remaining[0]
                    yield outcome

    def _some(
        self, requests: Sequence[Request], env: Mapping[str, str], longest: float, meanwhile: Meanwhile
    ) -> Iterable[Outcome]:
        try:
            return self.child(env).perform(requests, longest, meanwhile)
        except CannotRun as error:
            if not env:
                raise
            target = self._briefing.target or self.child({}).runs_on  # which raises if the `env` is not to blame
            finding = Finding(
                Kind.SPEC, f"env: {str(error).splitlines()[0]}", details=tuple(str(error).splitlines()[1:])
            )
            return [Outcome(Verdict.ERROR, (finding,), target=target)]

    def close(self) -> None:
        child, self._child = self._child, None
        if child:
            child.close()
