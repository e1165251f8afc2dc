"""Turns exceptions into the lines of a report."""

import os
import sys
import traceback
from collections.abc import Callable

import specrun
from specrun.model.location import Location, place
from specrun.model.signals import SpecError

Locate = Callable[[str, int], Location]
EXPRESSION_FILE = "<spec>"
_OWN_FOLDER = os.path.dirname(specrun.__file__) + os.sep
_LIBRARIES = tuple(
    f"{os.sep}{name}{os.sep}" for name in ("triton", "torch", "numpy", "jax", "jax_triton", "tilelang", "tvm_ffi")
)
_STANDARD_LIBRARY = os.path.dirname(traceback.__file__) + os.sep
_MESSAGE_LINES = 40


def chain(error: BaseException, *, hides_cause: type[BaseException] | tuple[()] = ()) -> list[BaseException]:
    """`hides_cause` names errors that are raised `from None` though their context is their cause."""
    errors = [error]
    while True:
        hidden = error.__suppress_context__ and not isinstance(error, hides_cause)
        inner = error.__cause__ or (None if hidden else error.__context__)
        if inner is None or any(inner is seen for seen in errors):
            return errors
        errors.append(error := inner)


def spec_error(key: str, error: BaseException, at: Location, locate: Locate) -> SpecError:
    """`key` names the part of the spec that raised."""
    frames = users_frames(error, locate)
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        at = locate(error.filename, error.lineno)
    elif frames and key.startswith("setup"):
        at = frames[-1][0]
    first_line, _, rest = str(error).strip().partition("\n")
    details = (*frame_lines(frames), *rest.splitlines()[:_MESSAGE_LINES])
    return SpecError(f"{key}: {type(error).__name__}: {first_line}", at, details)


def users_frames(error: BaseException, locate: Locate) -> list[tuple[Location, str, str]]:
    """The place, function and text of each frame outside specrun and the libraries under it, outermost first."""
    frames = [frame for each in chain(error) for frame in traceback.extract_tb(each.__traceback__)]
    return [
        (locate(frame.filename, frame.lineno or 0), frame.name, frame.line or "")
        for frame in frames
        if not is_plumbing(frame.filename)
    ]


def caller_outside(places: tuple[str, ...]) -> Location:
    """The innermost running line whose file starts with none of `places`; if all do, the outermost."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(places):
        frame = frame.f_back
    return Location(frame.f_code.co_filename, frame.f_lineno)


def is_raised_by_specrun(error: BaseException) -> bool:
    frames = traceback.extract_tb(chain(error)[-1].__traceback__)
    return bool(frames) and frames[-1].filename.startswith(_OWN_FOLDER)


def frame_lines(frames: list[tuple[Location, str, str]]) -> list[str]:
    return [f"{place(at)} in {function}: {text}" for at, function, text in frames[-12:]]


def message_lines(error: BaseException) -> list[str]:
    """The rest of a message of several lines, such as the source that a compile error quotes."""
    texts = [text for each in chain(error) if "\n" in (text := str(each).strip())]
    return [line for text in texts[-1:] for line in text.splitlines()[:_MESSAGE_LINES]]


def is_plumbing(file: str) -> bool:
    if file.endswith((".cc", ".h", ".pxi", ".pyx")):  # some libraries add the frames of their compiled code
        return True
    if file.startswith("<ipython-input-"):  # a cell
        return False
    if file.startswith("<") or (file.startswith(_OWN_FOLDER) and f"{os.sep}templates{os.sep}" not in file):
        return True
    _, installed, rest = file.rpartition("-packages")
    return rest.startswith(_LIBRARIES) if installed else file.startswith(_STANDARD_LIBRARY)
