"""Proves that the hooks still bite, by running the planted faults of `planted.py` through them.

A missing target shows as the hooks are put in place. But a target can also stay and fall out of use, as when the
interpreter's `create_load` stops calling `create_masked_load`. Only a fault that goes unseen shows that.

A success is kept in Triton's cache folder, under a key made of the target, the sizes and times of Triton's files and
of specrun's backends, and the place where each function in the namespaces below was defined. No key can vouch for a
function that came from anywhere else, such as a conftest, so then the test runs once in each process.
"""

import hashlib
import os
import pkgutil
import sys
import sysconfig
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from enum import Flag
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

import triton

from specrun.backends.locks import exclusively
from specrun.backends.triton import hooks
from specrun.backends.triton.errors import TRITON_FOLDER
from specrun.model.signals import LostHook
from specrun.model.target import NEWEST_TRITON, Mode, Target
from specrun.util import progress

_OWN_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
_SOURCE_FOLDERS = ("", "_C", "compiler", "language", "runtime", "tools", "backends", "backends/nvidia", "backends/amd")
# Besides the owners of the hooks' targets: what lies between an interpreted kernel and those targets.
_OF_THE_INTERPRETER = (
    "triton.language.core:tensor_descriptor_base",
    "triton.runtime.interpreter:_interpreter",
    "triton.runtime.interpreter:interpreter_builder",
    "triton.runtime.interpreter:interpreter_semantic",
)
LONGEST_SECONDS = 120

# By target and the ids of the functions. The functions are kept too, so that no other gets one of those ids.
_proven: deque[tuple[object, list[Any]]] = deque(maxlen=8)


def require_sound_hooks(target: Target) -> None:
    """Within a case. Raises `LostHook`. If no function has changed since the last time, it takes microseconds."""
    owners = _namespaces(target.mode)
    members = list(filter(callable, chain(*(vars(owner).values() for owner in owners))))
    as_it_is = target, tuple(map(id, members))
    if any(as_it_is == earlier for earlier, _ in _proven):
        return
    with progress.off_the_clock(LONGEST_SECONDS), progress.doing("testing specrun's hooks"):
        if (key := _key(target, owners)) is None:
            _run(target)
        elif not (proof := Path(triton.knobs.cache.dir, "specrun", f"{key}.self-test")).exists():
            with suppress(OSError):
                proof.parent.mkdir(parents=True, exist_ok=True)
            with exclusively(str(proof.with_name("self-test.lock")), key):
                if not proof.exists():
                    _run(target)
                    with suppress(OSError):
                        proof.touch()
    _proven.append((as_it_is, members))


def _run(target: Target) -> None:
    from specrun.backends.triton import planted

    if lost := planted.unseen_faults(target):
        lines = [
            f"specrun's self-test failed on Triton {triton.__version__} ({target.mode}), so a wrong kernel could pass",
            *(f"  {line}" for line in lost),
            *(f"  {name} has been replaced by {origin}" for name, origin in _foreign(_namespaces(target.mode))[:5]),
            f"Use an unchanged Triton up to {'.'.join(map(str, NEWEST_TRITON))}, or a newer specrun",
        ]
        raise LostHook("\n".join(lines))


@cache
def _namespaces(mode: Mode) -> list[Any]:
    holding: Flag = hooks.CONDITIONS[mode]
    hooked = (hook for hook in hooks.HOOKS if any(handler.when in holding for handler in hook.handlers))
    names = {owner for hook in hooked for owner in hook.owners if owner.startswith("triton.")}
    found = []
    for name in sorted(names.union(_OF_THE_INTERPRETER if mode is Mode.INTERPRETER else ())):
        with suppress(ImportError, AttributeError):  # the planted faults will show whether it is missed
            found.append(pkgutil.resolve_name(name))
    return found


def _key(target: Target, owners: list[Any]) -> str | None:
    if _foreign(owners):
        return None
    versions = sys.version, getattr(sys.modules.get("numpy"), "__version__", "")
    origins = [(name, list(_origins(member))) for owner in owners for name, member in _functions(owner)]
    return hashlib.sha256(repr((target, versions, installation(), own_files(), origins)).encode()).hexdigest()


def _functions(owner: Any) -> list[tuple[str, Any]]:
    return [(name, each) for name, each in vars(owner).items() if callable(each) and not isinstance(each, type)]


def _origins(member: Any) -> Iterator[tuple[str, int]]:
    """The file and line of a function, and of each that it wraps."""
    while member is not None:
        if isinstance(member, partial):
            member = member.func
        elif code := getattr(member, "__code__", None):
            yield code.co_filename, code.co_firstlineno
            member = getattr(member, "__wrapped__", None)
        else:
            yield type(member).__module__, 0
            return


def _foreign(owners: list[Any]) -> list[tuple[str, str]]:
    """The name and origin of each function that is neither Triton's, nor specrun's, nor Python's."""
    return [
        (
            f"{getattr(owner, '__name__', type(owner).__name__)}.{name}",
            f"{file}:{line}" if line else f"an object of {file}",
        )
        for owner in owners
        for name, member in _functions(owner)
        for file, line in _origins(member)
        if not _is_native(name, file, line)
    ]


def _is_native(name: str, file: str, line: int) -> bool:
    if not line:
        return file.partition(".")[0] in ("builtins", "functools", "typing", "triton", "nanobind", "numpy", "specrun")
    if file.startswith("<"):  # such as a dataclass's methods
        is_generated = name.startswith("__") and name not in ("__call__", "__getitem__")
        return is_generated or file.startswith("<frozen ")
    is_pythons = file.startswith(_STANDARD_LIBRARY) and "-packages" not in file and "mock" not in file
    return is_pythons or file.startswith((TRITON_FOLDER, _OWN_FOLDER))


@cache
def installation() -> str:
    """From the files' sizes and times: Triton's own fingerprint reads several hundred megabytes."""
    folders = (os.path.join(TRITON_FOLDER, folder) for folder in _SOURCE_FOLDERS)
    return repr([_files(folder, deep=folder.endswith("language")) for folder in folders])


@cache
def own_files() -> str:
    return repr(_files(_OWN_FOLDER))


def _files(folder: str, *, deep: bool = True) -> list[tuple[str, int, int, int]]:
    found = []
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.endswith((".py", ".so", ".c")):
                status = entry.stat()
                found.append((entry.path, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
            elif deep and entry.name != "__pycache__" and entry.is_dir():
                found += _files(entry.path)
    return sorted(found)
