"""Loads the file that `specrun grade` is judging. Whatever goes wrong in that is the candidate's failure."""

import inspect
import resource
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from specrun.model.location import Location
from specrun.model.outcome import Finding, Kind
from specrun.model.settings import Settings
from specrun.model.signals import Caught
from specrun.subjects.replacements import replaced_names
from specrun.util.modules import fresh_module
from specrun.util.python import Names
from specrun.util.tracebacks import frame_lines, users_frames
from specrun.util.wording import did_you_mean

MODULE = "specrun_candidate"
# Beside the parts of torch that `replacements` records: what judges a candidate, and what times it.
_WATCHED = ("specrun.", "time", "torch.cuda", "torch.testing", "triton.testing", "specrun_problem")


def load(settings: Settings) -> Names:
    """Runs it as a fresh module, and gives its names."""
    assert settings.candidate
    _replaced_before_any_candidate()  # noted now: a problem may use a library that patches torch
    if settings.memory:
        _limit_memory(settings.memory)
    with blamed("importing it"):
        module = fresh_module(MODULE, settings.candidate)
    return dict(vars(module))


def supplied(names: Names, wanted: Collection[str], settings: Settings) -> dict[str, Any]:
    for name in sorted(set(wanted) - names.keys()):
        message = f"it defines no {name}{did_you_mean(name, names)}"
        raise Caught(Finding(Kind.MISSING, message, at=Location(str(settings.candidate), 1), code="no-solution"))
    return {name: names[name] for name in wanted}


@contextmanager
def blamed(doing: str) -> Iterator[None]:
    """Surrounds the candidate's code outside a run."""
    try:
        yield
    except (Exception, SystemExit) as error:
        frames, name = users_frames(error, Location), type(error).__name__
        at, text = frames[-1][0] if frames else None, str(error).strip().partition("\n")[0]
        if isinstance(error, SyntaxError):
            at, text = Location(error.filename or "", error.lineno or 1), error.msg
        message, details = f"{name}: {text}; while {doing}", tuple(frame_lines(frames))
        raise Caught(Finding(Kind.EXCEPTION, message, at=at, details=details, code=name)) from error


def patched_in_torch() -> list[str]:
    """To be asked while the candidate's replacements are in force."""
    return sorted(replaced_names() - _replaced_before_any_candidate())


def patched_elsewhere() -> list[str]:
    """The names, in the watched modules and their classes, that now hold a function from the candidate's file."""
    file, found = sys.modules[MODULE].__file__, []
    modules = {name: each for name, each in list(sys.modules.items()) if name.startswith(_WATCHED) and each}
    for name, module in modules.items():
        classes = {f"{name}.{key}": each for key, each in vars(module).items() if type(each) is type}
        for place, owner in {name: module, **classes}.items():
            for key, value in vars(owner).items():
                if inspect.isfunction(value) and value.__code__.co_filename == file:
                    found.append(f"{place}.{key}")
    return found


@cache
def _replaced_before_any_candidate() -> frozenset[str]:
    return frozenset(replaced_names())


@cache
def _limit_memory(more: int) -> None:
    """Not the limit on address space, of which a GPU's driver reserves terabytes."""
    in_use = 1024 * int(Path("/proc/self/status").read_text().partition("VmData:")[2].split()[0])
    hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
    limit = in_use + more if hard == resource.RLIM_INFINITY else min(in_use + more, hard)
    resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
