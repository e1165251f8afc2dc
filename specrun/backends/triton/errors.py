"""Reads Triton's exceptions."""

import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import triton
from triton.compiler.errors import CompilationError
from triton.runtime import autotuner
from triton.runtime.errors import InterpreterError, PTXASError

from specrun.compare.raises import Cause
from specrun.util.tracebacks import chain

TRITON_FOLDER = os.path.dirname(triton.__file__) + os.sep
_RAISED_BY_COMPILER = "_specrun_raised_by_compiler"


def causes(error: BaseException) -> list[Cause]:
    errors = chain(error, hides_cause=CompilationError)
    return [Cause(type(each), _message(each, errors[depth + 1 :])) for depth, each in enumerate(errors)]


def _message(error: Any, inner: list[BaseException]) -> str:
    """An outer error may hold the whole text of an inner one, quoted source and all."""
    message = str(error.error_message or "") if isinstance(error, CompilationError) else str(error)
    for each in inner:
        if isinstance(each, CompilationError):
            for quoted in (repr(each), str(each)):
                message = message.replace(quoted, "")
    return message


def mark_as_compile_error(error: BaseException) -> None:
    """A failing compiler pass raises a plain RuntimeError, known only by where it comes from."""
    setattr(error, _RAISED_BY_COMPILER, True)


@contextmanager
def as_compile_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        mark_as_compile_error(error)
        raise


def is_compile_error(error: BaseException) -> bool:
    frames = traceback.extract_tb(error.__traceback__)
    if frames and frames[-1].filename == autotuner.__file__:  # as for a parameter that a config sets too
        return True
    return any(
        isinstance(each, CompilationError | PTXASError) or hasattr(each, _RAISED_BY_COMPILER) for each in chain(error)
    )


def where(error: BaseException) -> tuple[str, int] | None:
    """The innermost line of the user's own kernels."""
    for each in reversed(chain(error)):
        file, line = getattr(each, "specrun_place", (TRITON_FOLDER, 0))
        if not file.startswith(TRITON_FOLDER):
            return file, line
    return None


def interpreter_limit(error: BaseException) -> str | None:
    """Compiled code raises no Python exception but a failed assertion, so any other is the interpreter's own."""
    errors = chain(error)
    if not any(isinstance(each, InterpreterError) for each in errors) or isinstance(errors[-1], AssertionError):
        return None
    return f"the interpreter cannot run this kernel, though it compiles ({errors[-1]!r:.200})"


def is_interpreted_static_assert(error: BaseException) -> bool:
    frames = traceback.extract_tb(chain(error)[-1].__traceback__)
    return bool(frames) and frames[-1].name.endswith("static_assert")
