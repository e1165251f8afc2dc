"""Makes the processes that this one starts join its audit, and tells of those that cannot.

Two variables carry the audit: SPECRUN_AUDIT names its folder, and PYTHONPATH starts with `startup/`, whose
`sitecustomize` joins it. A `.pth` file would outlast a new PYTHONPATH, but each Python of the installation would run
it, audited or not, and `pip install --target` would not run it at all.

Programs often replace PYTHONPATH for their children, so the entry is put back where that can be done. An environment
that a program has built from nothing is left as it is, and the child is listed as not checked.
"""

import os
import re
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial, wraps
from itertools import dropwhile
from typing import Any

from specrun.audit.journal import note_gap, note_process
from specrun.audit.listening import once_imported
from specrun.util.environment import AUDIT

_STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")
_PATH = "PYTHONPATH"
_SERVICES = ("multiprocessing.forkserver", "multiprocessing.resource_tracker", "_inductor/compile_worker")
_PYTHON = r"(?:^|[ /])(?:python[\d.]*|pytest|torchrun)(?= |$)"
_SCRIPT = r"(?:\.sh|[ /]make)(?= |$)"
_COMPILERS_FOLDER = r" (?:-[IL]\S*/|-isystem ?)\S*"  # such as -I/usr/include/python3.12
_ISOLATED = r"(?: -[XW] ?\S+| -[bBdiOPqsuvx]+)* -[bBdiOPqsuvx]*([EIS])"
_DROPS_THE_PATH = r"\bPYTHONPATH=(?!\S*\$[{(]?PYTHONPATH)|\benv -i? |(?:\bunset|-u) PYTHONPATH"


def follow(undo: ExitStack, folder: str) -> None:
    """Until `undo` is closed."""
    set_variable(undo, AUDIT, folder)
    if _STARTUP not in os.environ.get(_PATH, "").split(os.pathsep):
        undo.callback(_take_startup_off)
    os.environ[_PATH] = _with_startup(os.environ.get(_PATH, ""))
    _wrap(undo, os, "putenv", _putenv)
    _wrap(undo, os, "unsetenv", _unsetenv)
    # `sys.addaudithook` would tell of these too, but it slows each call of `id` for the rest of the process's life.
    _wrap(undo, os, "system", partial(_system, folder))
    for name in ("execv", "execve", "posix_spawn", "posix_spawnp"):
        _wrap(undo, os, name, partial(_execute, folder))
    popen = partial(_popen, folder)
    once_imported(undo, "subprocess", lambda: _wrap(undo, sys.modules["subprocess"].Popen, "__init__", popen))


def set_variable(undo: ExitStack, name: str, value: str) -> None:
    if name in os.environ:
        undo.callback(os.environ.__setitem__, name, os.environ[name])
    else:
        undo.callback(os.environ.pop, name, None)
    os.environ[name] = value


def _wrap(undo: ExitStack, owner: object, name: str, handler: Callable[..., Any]) -> None:
    original = getattr(owner, name)

    @wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return handler(original, *args, **kwargs)

    if owner is os:
        wrapper.__module__ = "os"  # where pickle looks for it; it would find the original in `posix`
    setattr(owner, name, wrapper)
    undo.callback(setattr, owner, name, original)


def _with_startup(path: str) -> str:
    others = [entry for entry in path.split(os.pathsep) if entry != _STARTUP] if path else []
    return os.pathsep.join([_STARTUP, *others])


def _take_startup_off() -> None:
    """What the program has put there since stays."""
    os.environ[_PATH] = _with_startup(os.environ.get(_PATH, "")).removeprefix(_STARTUP).removeprefix(os.pathsep)
    if not os.environ[_PATH]:
        del os.environ[_PATH]


def _putenv(original: Callable[..., None], name: Any, value: Any) -> None:
    """`os.environ` gets what the program gave it. A child that inherits the environment gets the entry too."""
    original(name, _with_startup(os.fsdecode(value)) if os.fsdecode(name) == _PATH else value)


def _unsetenv(original: Callable[..., None], name: Any) -> None:
    if os.fsdecode(name) == _PATH:
        os.putenv(_PATH, "")
    elif os.fsdecode(name) != AUDIT:
        original(name)


def _popen(folder: str, original: Callable[..., None], popen: Any, /, args: Any, *more: Any, **options: Any) -> None:
    __tracebackhide__ = True
    if (env := options.get("env")) and (given := _as_text(env)).get(AUDIT):
        options["env"] = given | {_PATH: _with_startup(given.get(_PATH, ""))}
    will_join = _note_if_lost(folder, args, options.get("env"), options.get("cwd"))
    original(popen, args, *more, **options)
    if will_join:  # the audit may end before it has
        note_process(folder, popen.pid)


def _execute(folder: str, original: Callable[..., Any], path: Any, argv: Any, *more: Any, **options: Any) -> Any:
    _note_if_lost(folder, argv, more[0] if more else options.get("env"))
    return original(path, argv, *more, **options)


def _system(folder: str, original: Callable[[Any], int], command: Any) -> int:
    _note_if_lost(folder, command, None)
    return original(command)


def _note_if_lost(folder: str, command: Any, env: Mapping[Any, Any] | None, cwd: Any = None) -> bool:
    """Returns whether it is a Python that will join the audit, and that may launch."""
    try:
        words = _words_of(command)
        given = None if env is None else _as_text(env)
        first_line, script = _script_of(_after_variables(words), os.fsdecode(cwd or ""))
    except (TypeError, ValueError, OSError):  # the call itself is about to refuse it, in its own words
        return False
    line = re.sub(_COMPILERS_FOLDER, "", " ".join([first_line, *words]))
    python = re.search(_PYTHON, line)
    # Compilers and the like often get an environment of their own.
    may_run_python = python or (script and re.search(_SCRIPT, line)) or re.search(_PYTHON, script)
    if not may_run_python or (os.environ if given is None else given).get(AUDIT) == "":
        return False
    before, after = (line[: python.start()], line[python.end() :]) if python else (line, "")
    if why := _why_not_followed(f"{before} {script}", after, given):
        note_gap(folder, f"the process `{program_of(words)}`: {why}")
    return bool(python) and not why and not is_service(words)


def _words_of(command: Any) -> list[str]:
    if isinstance(command, list | tuple):
        return list(map(os.fsdecode, command))
    try:
        return shlex.split(os.fsdecode(command))
    except ValueError:  # a shell knows more kinds of quoting
        return os.fsdecode(command).split()


def _after_variables(words: Sequence[str]) -> Sequence[str]:
    """Without those that a shell's command may begin with, as in `DEBUG=1 ./train`."""
    return list(dropwhile(lambda word: "=" in word, words)) or [""]


def _script_of(words: Sequence[str], cwd: str) -> tuple[str, str]:
    """Of the file that is run: its `#!` line, and the commands in it if it is a shell script or a Makefile."""
    program, named = os.path.basename(words[0]), [word for word in words[1:] if not word.startswith("-")]
    if program == "make":
        path = "Makefile"
    elif program in ("sh", "bash", "dash", "zsh") and named:
        path = named[0]
    elif os.sep in words[0]:
        path = words[0]
    else:  # importing `shutil` for this would slow the start of every Python
        path = next(filter(os.path.isfile, (os.path.join(folder, program) for folder in os.get_exec_path())), "")
    if not (os.path.isfile(path := os.path.join(cwd, path)) and os.access(path, os.R_OK)):
        return "", ""
    with open(path, encoding="utf-8", errors="replace") as file:
        text = file.read(2**16)
    first_line = text.partition("\n")[0] if text.startswith("#!") else ""
    is_shell_code = "\0" not in text and "python" not in first_line
    return first_line, " ".join(re.sub(r"(?m)^\s*#.*", "", text).split()) if is_shell_code else ""


def _as_text(env: Mapping[Any, Any]) -> dict[str, str]:
    return {os.fsdecode(name): os.fsdecode(value) for name, value in env.items()}


def _why_not_followed(shell_code: str, python_options: str, env: Mapping[str, str] | None) -> str | None:
    if env is not None and AUDIT not in env:
        return "it was given an environment of its own"
    if re.search(_DROPS_THE_PATH, shell_code) or (env and env.get(_PATH, "").split(os.pathsep)[0] != _STARTUP):
        return "its PYTHONPATH was replaced; add to it instead, as in PYTHONPATH=$PYTHONPATH:src"
    if flag := re.match(_ISOLATED, python_options):
        return f"Python's option -{flag[1]} keeps the audit out"
    return None


def is_service(words: Sequence[str]) -> bool:
    """Such a process is started once, by whoever needs it first, and then serves everyone until the program ends."""
    return any(service in word for word in words for service in _SERVICES)


def program_of(words: Sequence[str]) -> str:
    """Such as `python train.py`. The other arguments may hold secrets, and reports get passed around."""
    names = re.findall(rf"{_PYTHON}|(?<= )-m [\w.]+|[\w.-]+\.(?:py|sh)(?= |$)", " ".join(words))
    return " ".join(name.strip(" /") for name in names[:2]) or os.path.basename(_after_variables(words)[0])
