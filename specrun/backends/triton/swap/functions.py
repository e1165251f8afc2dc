"""The text of the user's `@triton.jit` functions, and the helpers that one of them names."""

import inspect
import re
import textwrap
from collections.abc import Iterable
from typing import Any, NamedTuple

from triton.runtime.interpreter import InterpretedFunction
from triton.runtime.jit import JITFunction

from specrun.backends.kernel_code import kernels_among
from specrun.backends.triton.errors import TRITON_FOLDER

_DEF = re.compile(r"^def\s+\w+\s*\(", re.MULTILINE)


class Written(NamedTuple):
    name: str
    text: str  # from `def` on, as Triton reads it
    file: str
    line: int  # of `def`
    is_gluon: bool


_known: dict[tuple[str, int, str], Written] = {}


def written(kernel: Any) -> Written | None:
    """None for what is no kernel, and for Triton's and torch's own and the self-test's."""
    if not isinstance(kernel, JITFunction | InterpretedFunction):
        return None
    function = kernel.fn
    file = function.__code__.co_filename
    if file.startswith(TRITON_FOLDER) or str(function.__module__).startswith(("torch._inductor", "specrun.backends.")):
        return None
    key = (file, function.__code__.co_firstlineno, function.__name__)
    if key not in _known:
        lines, first = inspect.getsourcelines(function)
        whole = textwrap.dedent("".join(lines))
        start = next(_DEF.finditer(whole)).start()
        is_gluon = isinstance(kernel, JITFunction) and kernel.is_gluon()
        _known[key] = Written(function.__name__, whole[start:], file, first + whole.count("\n", 0, start), is_gluon)
    # A library may have made this kernel from another one, by changing its text.
    return _known[key]._replace(text=kernel.src) if isinstance(kernel, JITFunction) else _known[key]


def with_helpers(values: Iterable[Any]) -> set[Written]:
    return set(filter(None, map(written, kernels_among(values))))
