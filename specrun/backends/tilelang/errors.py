"""Reads TileLang's exceptions, which have no class of their own."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from specrun.compare.raises import Cause
from specrun.util.tracebacks import chain

_RAISED_BY_COMPILER = "_specrun_raised_by_tilelang"
_QUOTED_LINE = re.compile(r"\n\s*--> (?P<file>.+?):(?P<line>\d+)\b.*", re.DOTALL)
_AFTER_GENERATED_CODE = "\nCompilation error:\n"
_DEVICE_ERROR = re.compile(r"^\S.*\b(?:error|fatal)\b.*", re.MULTILINE)


class CompilationError(Exception):
    """Never raised: it lets `raises` name whatever stops a kernel from compiling, as it can for Triton."""


@contextmanager
def compiling() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        setattr(error, _RAISED_BY_COMPILER, True)
        raise


def is_compile_error(error: BaseException) -> bool:
    return any(hasattr(each, _RAISED_BY_COMPILER) for each in chain(error))


def causes(error: BaseException) -> list[Cause]:
    found = [Cause(type(each), _QUOTED_LINE.sub("", str(each))) for each in chain(error)]
    return [*found, Cause(CompilationError, "")] if is_compile_error(error) else found


def take_generated_code(error: Exception) -> str | None:
    """If the device compiler failed, its errors lie under all the code and its warnings. They alone are left."""
    code, found, report = str(error).partition(_AFTER_GENERATED_CODE)
    if not found:
        return None
    report = report.partition("\nCommand: ")[0]
    error.args = ("\n".join(_DEVICE_ERROR.findall(report)) or report,)
    return code


def where(error: BaseException) -> tuple[str, int] | None:
    match = _QUOTED_LINE.search(str(error))
    return (match["file"], int(match["line"])) if match else None
