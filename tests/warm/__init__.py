"""Starts nested runs from parents that have already imported the slow libraries.

One parent has pytest and no torch, and stands in for `python -m pytest`. One has torch, and stands in for a pytest that
launches kernels itself, and for the scripts under tests/. The third stands in for specrun's fork server. None runs a
tensor operation or opens a GPU, and Triton appears in a process only once that imports it.

`SPECRUN_COLD_TESTS=1` turns all of this off, to tell whether a failure is its doing.
"""

import atexit
import compileall
import functools
import importlib.util
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from warm import parent

# A fork comes too late for the variables that are read as Python starts, or as torch and NumPy load.
READ_AT_START = ("PYTHON", "LD_", "LC_", "LANG", "TMPDIR", "TORCH_", "PYTORCH_", "OMP_", "MKL_", "OPENBLAS_")
LAUNCH_IN_PYTEST = ("--spec-in-process", "--spec-audit", "--spec-record")  # with these, pytest itself needs torch
ENVIRONMENT = dict(os.environ)  # before any test has changed it
IS_OFF = bool(os.environ.get("SPECRUN_COLD_TESTS"))


def python(words, environment):
    """A command that does what `python WORDS` does, from a warm parent where that makes no difference."""
    library = _library_for(words)
    if IS_OFF or not library or _read_at_start(environment) != _read_at_start(ENVIRONMENT):
        return [sys.executable, *words]
    return parent.command(_parents() / library, words)


def popen():
    """To take the place of `subprocess.Popen` in a test that starts a fork server itself."""
    return subprocess.Popen if IS_OFF else parent.redirecting_popen(_parents())


def _library_for(words):
    if words[:2] in (["-m", "pytest"], ["-m", "specrun"]):
        return "torch" if any(word.startswith(LAUNCH_IN_PYTEST) for word in words) else "pytest"
    if Path(words[0]).is_relative_to(Path(__file__).parent.parent):  # a script that helps a test
        return "torch"
    return None


def _read_at_start(environment):
    return {name: value for name, value in environment.items() if name.startswith(READ_AT_START)}


@functools.cache
def _parents():
    """The folder of their sockets."""
    # Where Python writes no bytecode, every process of every run would compile specrun anew.
    compileall.compile_dir(Path(importlib.util.find_spec("specrun").origin).parent, quiet=2)
    folder = Path(tempfile.mkdtemp(prefix="specrun-warm-"))
    for library in parent.IMPORTS:
        with socket.create_server(str(folder / library), family=socket.AF_UNIX) as listener:
            process = subprocess.Popen(
                [sys.executable, parent.__file__, library, str(listener.fileno())],
                cwd=folder,
                env=ENVIRONMENT,
                stdin=subprocess.PIPE,  # it ends when this closes, so also when this process is killed
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )
        atexit.register(process.communicate)
    return folder
