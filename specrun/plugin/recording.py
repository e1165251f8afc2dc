"""`--spec-record DIR`: a spec for each kernel that the tests launch."""

import os
import pickle
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

import pytest

from specrun.model.location import display_path
from specrun.plugin.launches import listen
from specrun.plugin.root import project_root
from specrun.spec.files import absolute
from specrun.spec.project import Project
from specrun.tools.record.files import write_specs
from specrun.tools.record.seen import Origin, SeenKernel
from specrun.util.wording import printable

if TYPE_CHECKING:
    from specrun.backends.triton.intercepting import Intercepted
    from specrun.tools.record.recorder import Recorder

_SENT = "specrun_recorded"


class Recording:
    def __init__(self, config: pytest.Config) -> None:
        # Now, as a test may change the working directory.
        self._folder = absolute(config.invocation_params.dir / os.path.expanduser(config.option.spec_record))
        existing = next(each for each in (self._folder, *self._folder.parents) if os.path.lexists(each))
        if not existing.is_dir() or not os.access(existing, os.W_OK):
            raise pytest.UsageError(f"--spec-record: {display_path(existing)} is not a folder that can be written to")
        self._kernels: dict[Origin, SeenKernel] = {}
        self._recorder: Recorder | None = None
        self._lines: list[str] = []
        listen(config, self._listen)

    def _listen(self, launch: "Intercepted") -> AbstractContextManager[None]:
        from specrun.tools.record.recorder import Recorder  # it needs torch and Triton, which a launch has loaded

        self._recorder = self._recorder or Recorder(self._kernels)
        return self._recorder.listen(launch)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        sent = getattr(node, "workeroutput", {}).get(_SENT)
        if sent is None:
            self._lines.append(f"the launches of worker {node.gateway.id} were lost with it")
            return
        for origin, kernel in pickle.loads(sent).items():
            self._kernels.setdefault(origin, kernel).absorb(kernel)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        config = session.config
        if hasattr(config, "workeroutput"):
            config.workeroutput[_SENT] = pickle.dumps(self._kernels)
            return
        project = Project(project_root(config), (), tuple(config.getini("specrun_files")))
        self._lines += write_specs(self._kernels, self._folder, project)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        lines = self._lines or ["no test launched a Triton kernel, so nothing was recorded"]
        if any(line.startswith("wrote") for line in lines):
            lines = [*lines, f"fill in each TODO, then run: pytest {display_path(self._folder)}"]
        for line in lines:
            terminalreporter.write_line(f"specrun: {printable(line)}")
