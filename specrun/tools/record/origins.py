"""How a spec gets at a kernel: by its name where it has one, else by a copy of its source."""

import ast
import inspect
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from specrun.backends.kernel_code import unwrapped
from specrun.backends.triton.describing import TRITON_DTYPE, jitted_function
from specrun.tools.record.seen import KernelOrigin
from specrun.util.python import as_tuple

_GIVEN_TO_SPECS = {"torch": "torch", "triton": "triton", "tl": "triton.language", "np": "numpy", "math": "math"}


def global_name(kernel: Any, function: Any) -> str | None:
    """The name that the kernel, with these very decorators, has in its function's module."""
    if not Path(function.__code__.co_filename).is_file():
        return None
    names = [name for name, value in function.__globals__.items() if value is kernel]
    return function.__name__ if function.__name__ in names else next(iter(names), None)


def origin_of(function: Any, name: str | None) -> KernelOrigin:
    file = Path(function.__code__.co_filename).absolute()
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
    return KernelOrigin(
        str(file), function.__qualname__, name or function.__name__, function.__module__ if is_installed else ""
    )


def literal(value: Any) -> str | None:
    """Python for a constant, in which Jinja finds nothing. None if there is none."""
    value = unwrapped(value)
    if isinstance(value, TRITON_DTYPE) and not value.is_ptr():
        return f"tl.{value.codegen_name().rpartition('.')[2]}"
    if isinstance(value, str):
        return ascii(str.__str__(value)).replace("{", r"\x7b")
    if type(value) in (tuple, list):
        items = [literal(item) for item in value]
        return None if None in items else as_tuple(list(map(str, items)))
    if value is None or isinstance(value, bool):
        return repr(value)
    if isinstance(value, int):  # the members of an IntEnum too
        return repr(int(value))
    if isinstance(value, float):
        return repr(float(value)) if abs(value) < float("inf") else f"float('{value}')"
    return None


def definitions(name: str, value: Any, known: set[str]) -> Iterator[str]:
    """Source that gives the name this value, after all that it needs. Names in `known` have theirs, and it grows."""
    if name in known:
        return
    known.add(name)
    if function := jitted_function(value):
        yield from source_of(function, name, known)
    elif isinstance(value, ModuleType):
        if _GIVEN_TO_SPECS.get(name) != value.__name__:
            yield f"import {value.__name__} as {name}"
    elif (text := literal(value)) is not None:
        yield f"{name} = tl.constexpr({text})"
    elif getattr(value, "__qualname__", "").isidentifier():
        yield f"from {value.__module__} import {value.__qualname__} as {name}"


def source_of(function: Any, name: str, known: set[str]) -> Iterator[str]:
    """The function under a bare `triton.jit`, last."""
    node = ast.parse("if True:\n" + textwrap.indent(inspect.getsource(function), " ")).body[0]
    node = next(each for each in ast.walk(node) if isinstance(each, ast.FunctionDef))
    node.name, node.decorator_list = name, []
    visible = function.__globals__ | inspect.getclosurevars(function).nonlocals
    own = {*function.__code__.co_varnames, *function.__code__.co_cellvars}
    for used in dict.fromkeys(each.id for each in ast.walk(node) if isinstance(each, ast.Name)):
        if used in visible and used not in own:
            yield from definitions(used, visible[used], known)
    yield f"@triton.jit\n{ast.unparse(node)}"
