"""Binds a kernel's parameters, options and grid. It needs no torch."""

import difflib
import operator
from collections import ChainMap
from dataclasses import dataclass
from typing import Any

from specrun.backends import Backend, Parameter
from specrun.model.case import Expression
from specrun.model.signals import SpecError
from specrun.subjects.spec.scope import Scope
from specrun.util.python import Names
from specrun.util.tracebacks import spec_error


@dataclass(frozen=True)
class Binding:
    arguments: dict[str, Any]
    options: dict[str, Any]
    grid: Any


def bind(scope: Scope, backend: Backend, args: Names, tensors: Names) -> Binding:
    case = scope.case
    arguments = bind_parameters(scope, backend.parameters(scope.module.kernel), args, tensors)
    options = {name: scope.axes[name] for name in backend.option_axes if name in scope.axes}
    options |= {name: scope.evaluate(f"options.{name}", value, args, tensors) for name, value in case.options.items()}
    return Binding(arguments, options, _grid(scope, case.grid, args, tensors) if case.grid else (1,))


def bind_parameters(scope: Scope, parameters: list[Parameter], args: Names, tensors: Names) -> dict[str, Any]:
    """A parameter takes the arg of its name, else the tensor, else the axis, else its default."""
    case = scope.case
    offered = ChainMap(dict(args), dict(tensors), scope.axes)
    arguments = {name: offered[name] for name, _ in parameters if name in offered}
    for name, required in parameters:
        if required and name not in arguments:
            spare = difflib.get_close_matches(name, [each for each in offered if each not in arguments], 1)
            hint = f"; is '{spare[0]}' meant for it?" if spare else ""
            at = case.kernel.at if case.kernel else case.at
            raise SpecError(f"the kernel's parameter '{name}' has no arg, tensor or axis of that name{hint}", at)
    return arguments


def _grid(scope: Scope, expression: Expression, *layers: Names) -> Any:
    grid = scope.evaluate("grid", expression, *layers, into=lambda value: value if callable(value) else _sizes(value))
    if not callable(grid):
        return grid

    def checked(meta: Any) -> tuple[int, ...]:
        """It runs inside the launch, but its faults are the spec's, and must not satisfy `raises`."""
        try:
            return _sizes(grid(meta))
        except Exception as error:
            raise spec_error("grid", error, expression.at, scope.module.locate) from error

    return checked


def _sizes(value: Any) -> tuple[int, ...]:
    sizes = value if isinstance(value, tuple | list) else (value,)
    if not 1 <= len(sizes) <= 3 or not all(hasattr(size, "__index__") and size >= 0 for size in sizes):
        raise ValueError(f"a grid is one to three whole numbers, 0 or more; got {value!r}")
    return tuple(map(operator.index, sizes))
