"""Says now and then what the case that pytest waits for is doing."""

import sys
import time
from contextlib import nullcontext

import pytest

from specrun.pool.backlog import Job
from specrun.util.wording import printable

FIRST_SECONDS = 5.0  # a shorter wait shows nothing
LONGEST_SILENCE = 30.0


class Progress:
    """Called again and again during one wait."""

    def __init__(self, config: pytest.Config, name: str, job: Job) -> None:
        self._config, self._name, self._job = config, name, job
        self._started, self._due = time.monotonic(), FIRST_SECONDS

    def __call__(self) -> None:
        waited = time.monotonic() - self._started
        if waited >= self._due:
            self._due = waited + min(max(FIRST_SECONDS, waited / 2), LONGEST_SILENCE)
            self._show(printable(f"specrun: after {waited:.0f} s, {self._name} is {self._job.doing()}"))

    def _show(self, line: str) -> None:
        plugins = self._config.pluginmanager
        capture, terminal = plugins.get_plugin("capturemanager"), plugins.get_plugin("terminalreporter")
        with capture.global_and_fixture_disabled() if capture else nullcontext():
            if hasattr(self._config, "workerinput"):  # of a worker of xdist, only this stream reaches the terminal
                print(line, file=sys.stderr, flush=True)
            elif terminal:
                start = "\n" if self._config.get_terminal_writer().width_of_current_line else ""
                terminal.write(f"{start}{line}\n", flush=True)
