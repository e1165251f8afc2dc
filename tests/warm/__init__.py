"""Starts nested runs from parents that have already imported the slow libraries.

One parent has pytest and no torch, and stands in for `python -m pytest`. One has torch, and stands in for a pytest that
launches kernels itself, and for the scripts under tests/. The third stands in for specrun's fork server. None runs a
tensor operation or opens a GPU, and Triton appears in a process only once that imports it.

`SPECRUN_COLD_TESTS=1` turns all of this off, to tell whether a failure is its doing.
"""

import atexit
import functools
import importlib.util
import os
import re
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from warm import parent

# A fork comes too late for the variables that are read as Python starts, or as torch and NumPy load.
READ_AT_START = ("PYTHON", "LD_", "LC_", "LANG", "TMPDIR", "TORCH_", "PYTORCH_", "OMP_", "MKL_", "OPENBLAS_")
LAUNCH_IN_PYTEST = ("--spec-in-process", "--spec-audit", "--spec-record")  # with these, pytest itself needs torch
# The tests keep every core busy, so a thread that spins while it waits only takes time from another test.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Or malloc gives each large tensor's pages back to the system, and has them cleared again for the next.
os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(2**25))
os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(2**28))
os.environ.setdefault("MALLOC_TOP_PAD_", str(2**24))
ENVIRONMENT = dict(os.environ)  # before any test has changed it
IS_OFF = bool(os.environ.get("SPECRUN_COLD_TESTS"))
sockets = None  # the folder in which the parents listen; xdist's workers share their controller's


def python(words, environment, folder=None):
    """A command that does what `python WORDS` does, from a warm parent where that makes no difference."""
    library = _library_for(words, folder)
    if IS_OFF or not library or _read_at_start(environment) != _read_at_start(ENVIRONMENT):
        return [sys.executable, *words]
    return parent.command(parents() / library, words)


def popen():
    """To take the place of `subprocess.Popen` in a test that starts a fork server itself."""
    return subprocess.Popen if IS_OFF else parent.redirecting_popen(parents())


def _library_for(words, folder):
    if words[:2] in (["-m", "pytest"], ["-m", "specrun"]):
        tests = folder.glob("*.py") if folder and words[1] == "pytest" else ()
        needs_torch = any(word.startswith(LAUNCH_IN_PYTEST) for word in words) or any(map(_imports, tests))
        return "torch" if needs_torch else "pytest"
    if words[0] == "-c":
        return "pytest" if words[1].startswith("import execnet") else None  # a server for xdist's workers
    script = Path(folder or "", words[0])
    helps_a_test = Path(words[0]).is_relative_to(Path(__file__).parent.parent)
    if helps_a_test or _imports(script):
        return "torch"
    return "pytest" if _imports(script, "specrun") else None


def _imports(file, module="torch"):
    return file.is_file() and re.search(rf"(?m)^(import .*|from )\b{module}\b".encode(), file.read_bytes())


def _read_at_start(environment):
    """A fork can add folders to its path, unless they hold another copy of what its parent has imported."""
    folders = parent.python_path(environment)
    copies = [each for each in folders if any(Path(each, name).exists() for name in ("specrun", "torch", "triton"))]
    variables = {name: value for name, value in environment.items() if name.startswith(READ_AT_START)}
    return variables | {"PYTHONPATH": copies}


def parents(at_once=False):
    """The folder of their sockets. Unless `at_once`, each imports its library only when a test first needs it."""
    global sockets
    if not sockets:
        sockets = _start_parents()
        for library in parent.IMPORTS if at_once else ():
            with socket.socket(socket.AF_UNIX) as knock:
                knock.connect(str(sockets / library))
        _write_bytecode()
    return sockets


def _write_bytecode():
    """Where Python writes none, every process of every run would compile specrun and pytest's plugins anew."""
    package = Path(importlib.util.find_spec("specrun").origin).parent
    writing = ENVIRONMENT | {"PYTHONDONTWRITEBYTECODE": ""}
    commands = ["compileall", "-j0", package], ["pytest", "-c", os.devnull, "--noconftest", "-VV"]
    start = functools.partial(subprocess.Popen, env=writing, stdout=subprocess.DEVNULL)
    for process in [start([sys.executable, "-m", *each]) for each in commands]:
        process.wait()


def _start_parents():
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
