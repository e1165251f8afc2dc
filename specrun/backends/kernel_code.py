"""The code of a kernel that exists in this process: its helpers, its text, and where what it loads flows.

`function` is always a kernel without its decorators.
"""

import ast
import inspect
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, reduce
from types import FunctionType, ModuleType
from typing import Any

from specrun.backends.launched import plain_function
from specrun.dataflow.flow import Dataflow
from specrun.dataflow.functions import KernelText
from specrun.dataflow.reader import dataflow_of


@lru_cache(maxsize=32)
def flow_of(function: Any) -> Dataflow:
    definition = _definition(function)
    return dataflow_of(definition) if definition else Dataflow()


def address_loads(function: Any) -> set[tuple[str, int, str]]:
    """The plain loads from whose values an address is computed, in the kernel or a helper.

    Each is there with its file, with every line of its call, and with every parameter that its own address holds.
    """
    flow = flow_of(function)
    loads = (load for load in flow.loads_computed_into_addresses if load.operation == "load")
    return {(load.file, line, name) for load in loads for line in load.lines for name in flow.parameters_behind(load)}


@lru_cache(maxsize=256)
def text_with_helpers(function: Any) -> str:
    return "".join("".join(_source_lines(each)[0]) for each in with_helpers(function))


def with_helpers(function: Any) -> list[FunctionType]:
    return list(dict.fromkeys([function, *map(plain_function, kernels_among(values_named_by(function)))]))


def kernels_among(values: Iterable[Any]) -> list[Any]:
    """The user's kernels among `values`, and all that they name: also helpers in a branch that is never compiled."""
    found: dict[int, Any] = {}
    waiting = list(values)
    while waiting:
        value = unwrapped(waiting.pop())
        if isinstance(value, tuple):
            waiting.extend(value)
        elif id(value) not in found and (function := _users_function(value)):
            found[id(value)] = value
            waiting.extend(values_named_by(function))
    return list(found.values())


def values_named_by(function: FunctionType) -> Iterator[Any]:
    """Its globals and those of enclosing functions. Of a module among them, the members that it may name."""
    names = function.__code__.co_names
    for value in (*map(function.__globals__.get, names), *enclosing(function).values()):
        yield from map(vars(value).get, names) if isinstance(value, ModuleType) else [value]


def enclosing(function: FunctionType) -> dict[str, Any]:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it is not assigned yet
            found[name] = cell.cell_contents
    return found


def is_constexpr(value: object) -> bool:
    return type(value).__name__ == "constexpr"


def unwrapped(value: Any) -> Any:
    return value.value if is_constexpr(value) else value


def _users_function(kernel: Any) -> Any:
    """None for what is no kernel, and for Triton's own."""
    function = plain_function(kernel)
    return None if function is None or str(function.__module__).startswith("triton.") else function


def _source_lines(function: FunctionType) -> tuple[list[str], int]:
    try:
        return inspect.getsourcelines(function)
    except OSError:
        return [], 0


@lru_cache(maxsize=256)
def _definition(function: FunctionType) -> KernelText | None:
    lines, first = _source_lines(function)
    # Under an `if`, since a string in an indented function may be indented less than the function.
    heading = ["if True:\n"] if lines and lines[0][0].isspace() else []
    tree = ast.increment_lineno(ast.parse("".join([*heading, *lines])), first - 1 - len(heading))
    node = next((node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)), None)

    def helper(path: str) -> KernelText | None:
        name, *members = path.split(".")
        owner = enclosing(function).get(name, function.__globals__.get(name))
        found = _users_function(unwrapped(reduce(lambda each, member: getattr(each, member, None), members, owner)))
        return _definition(found) if found else None

    return KernelText(node, function.__code__.co_filename, {}, helper) if node else None
