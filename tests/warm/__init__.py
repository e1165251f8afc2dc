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
import re
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import emulated_gpu

from warm import parent

# A fork comes too late for the variables that are read as Python starts, or as torch and NumPy load.
READ_AT_START = ("PYTHON", "LD_", "LC_", "LANG", "TMPDIR", "TORCH_", "PYTORCH_", "OMP_", "MKL_", "OPENBLAS_")
LAUNCH_IN_PYTEST = ("--spec-in-process", "--spec-audit", "--spec-record")  # with these, pytest itself needs torch
# The tests keep every core busy, so a thread that spins while it waits only takes time from another test.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
ENVIRONMENT = dict(os.environ)  # before any test has changed it
IS_OFF = bool(os.environ.get("SPECRUN_COLD_TESTS"))


def python(words, environment, folder=None):
    """A command that does what `python WORDS` does, from a warm parent where that makes no difference."""
    library = _library_for(words, folder)
    usual = ENVIRONMENT | (emulated_gpu.environment() if "EMULATED_GPU" in environment else {})  # a fork installs it
    if IS_OFF or not library or _read_at_start(environment) != _read_at_start(usual):
        return [sys.executable, *words]
    return parent.command(_parents() / library, words)


def popen():
    """To take the place of `subprocess.Popen` in a test that starts a fork server itself."""
    return subprocess.Popen if IS_OFF else parent.redirecting_popen(_parents())


def _library_for(words, folder):
    if words[:2] in (["-m", "pytest"], ["-m", "specrun"]):
        tests = folder.glob("*.py") if folder and words[1] == "pytest" else ()
        needs_torch = any(word.startswith(LAUNCH_IN_PYTEST) for word in words) or any(map(_imports_torch, tests))
        return "torch" if needs_torch else "pytest"
    script = Path(folder or "", words[0])
    helps_a_test = Path(words[0]).is_relative_to(Path(__file__).parent.parent)
    return "torch" if helps_a_test or (script.is_file() and _imports_torch(script)) else None


def _imports_torch(file):
    return re.search(rb"(?m)^import .*\btorch\b", file.read_bytes())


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
