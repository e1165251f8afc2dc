"""Tells code that refuses an input on purpose from code that trips over it."""

import dis
import re
from itertools import pairwise
from types import FrameType, TracebackType

from specrun.util.tracebacks import chain, is_plumbing

# Functions of Triton's and torch's that raise on behalf of their caller.
_ASSERTS = re.compile(r"(_new_)?(static|device)_assert|_check(_\w+)?|_assert|assert_(close|allclose)")
# Triton raises plain exceptions for most of its limits, so only their words tell them from a kernel's mistake.
_LIMIT_TYPES = ("OutOfResources", "CompileTimeAssertionFailure")
_LIMIT_WORDS = re.compile(
    r"must be a power of 2|exceeds triton maximum tensor numel|Input shapes should have M >="
    r"|must be 16-byte aligned|must have at least 16 bytes|[Ll]ast dim(ension)? must be (contiguous|1)"
    r"|only its first size may exceed|end argument must be greater than"
)


def is_refusal(error: BaseException) -> bool:
    """Whether a `raise`, an `assert` or a `static_assert` of the code under test raised it, or a limit of Triton's.

    Anything else is an accident: `math.log2(0)`, a missing key, a `view` that torch cannot make.
    """
    seen: list[BaseException] = []
    current: BaseException | None = error
    while current is not None and not any(current is each for each in seen):
        if type(current).__name__ in _LIMIT_TYPES or _LIMIT_WORDS.search(_own_words(current)):
            return True
        entries = _entries(current)
        if entries and not _is_a_librarys(entries[-1].tb_frame):
            return _is_at_a_raise(entries[-1])
        if _comes_from_an_assert(entries):
            return True
        seen.append(current)
        current = current.__cause__ or current.__context__  # Triton wraps what a kernel raises
    return False


def is_from_an_operation(error: BaseException) -> bool:
    """Whether one of Triton's operations turned its operands down, as against the compiler a kernel's control flow."""
    entries = _entries(chain(error)[-1])
    return bool(entries) and "/triton/language/" in entries[-1].tb_frame.f_code.co_filename


def _own_words(error: BaseException) -> str:
    """Without the kernel's source, which a compile error quotes."""
    return str(getattr(error, "error_message", error))


def _entries(error: BaseException) -> list[TracebackType]:
    entries, entry = [], error.__traceback__
    while entry:
        entries.append(entry)
        entry = entry.tb_next
    return entries


def _is_a_librarys(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    return file.startswith("<frozen") if file.startswith("<") else is_plumbing(file)


def _is_at_a_raise(entry: TracebackType) -> bool:
    """An `assert` compiles to a `raise`. What a builtin or an operator raises leaves its frame at another opcode."""
    return dis.opname[entry.tb_frame.f_code.co_code[entry.tb_lasti]] == "RAISE_VARARGS"


def _comes_from_an_assert(entries: list[TracebackType]) -> bool:
    """Whether the user's own code called one of `_ASSERTS`. torch also uses them to check its own arguments."""
    frames = [entry.tb_frame for entry in entries]
    called = [inner for outer, inner in pairwise(frames) if not _is_a_librarys(outer)]
    return bool(called) and bool(_ASSERTS.fullmatch(called[-1].f_code.co_name))
