import errno
import tempfile

import pytest

from specrun.backends.compile_workers import Compiled
from specrun.pool.messages import CannotRun
from specrun.pool.processes import ForkServerProcess


def test_a_full_temporary_folder_is_named(monkeypatch):
    def full(**_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "mkstemp", full)
    with pytest.raises(CannotRun, match=f"cannot write in {tempfile.gettempdir()}: No space left on device"):
        ForkServerProcess(Compiled())
