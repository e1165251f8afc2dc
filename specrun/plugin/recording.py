"""`--spec-record DIR`: a spec for each kernel that the tests launch."""

import os
import pickle
from collections.abc import Generator
from contextlib import AbstractContextManager, ExitStack
from typing import TYPE_CHECKING, Any

import pytest

from specrun.audit.listening import listen
from specrun.model.location import display_path
from specrun.plugin.root import project_root
from specrun.spec.files import absolute
from specrun.spec.project import Project
from specrun.tools.record.files import Fate, write_specs
from specrun.tools.record.seen import KernelOrigin, SeenKernel
from specrun.util.wording import printable

if TYPE_CHECKING:
    from specrun.backends.launch import Launch
    from specrun.tools.record.recorder import LaunchRecorder

_SENT = "specrun_recorded"


class Recording:
    def __init__(self, config: pytest.Config) -> None:
        # Now, as a test may change the working directory.
        self._folder = absolute(config.invocation_params.dir / os.path.expanduser(config.option.spec_record))
        existing = next(each for each in (self._folder, *self._folder.parents) if os.path.lexists(each))
        if not existing.is_dir() or not os.access(existing, os.W_OK):
            raise pytest.UsageError(f"--spec-record: {display_path(existing)} is not a folder that can be written to")
        self._kernels: dict[KernelOrigin, SeenKernel] = {}
        self._recorder: LaunchRecorder | None = None
        self._lines: list[str] = []
        self._has_written = self._is_forked = False
        self._pid = os.getpid()
        undo = ExitStack()
        config.add_cleanup(undo.close)
        listen(undo, self._listen)

    def _listen(self, launch: "Launch") -> AbstractContextManager[None]:
        from specrun.tools.record.recorder import LaunchRecorder  # it needs torch and Triton, which a launch has loaded

        if os.getpid() != self._pid:  # as under `--forked`; what this process records rides back on the test's report
            self._pid, self._is_forked, self._kernels, self._recorder = os.getpid(), True, {}, None
        self._recorder = self._recorder or LaunchRecorder(self._kernels)
        return self._recorder.listen(launch)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if self._is_forked and report.when == "teardown":
            setattr(report, _SENT, pickle.dumps(self._kernels))
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if sent := vars(report).pop(_SENT, None):
            self._absorb(sent)

    def _absorb(self, sent: bytes) -> None:
        for origin, kernel in pickle.loads(sent).items():
            self._kernels.setdefault(origin, kernel).absorb(kernel)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        sent = getattr(node, "workeroutput", {}).get(_SENT)
        if sent is None:
            self._lines.append(f"the launches of worker {node.gateway.id} were lost with it")
        else:
            self._absorb(sent)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        config = session.config
        if hasattr(config, "workeroutput"):
            config.workeroutput[_SENT] = pickle.dumps(self._kernels)
            return
        project = Project(project_root(config), (), tuple(config.getini("specrun_files")))
        for fate, line in write_specs(self._kernels, self._folder, project):
            self._lines.append(line)
            self._has_written |= fate is Fate.WRITTEN
            if fate is Fate.LOST:
                session.exitstatus = session.exitstatus or pytest.ExitCode.INTERNAL_ERROR

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        lines = self._lines or ["no test launched a Triton kernel, so nothing was recorded"]
        if self._has_written:
            lines = [*lines, f"fill in each TODO, then run: pytest {display_path(self._folder)}"]
        for line in lines:
            terminalreporter.write_line(f"specrun: {printable(line)}")
