"""Evaluates a case's expressions. It uses nothing of torch but its dtypes."""

import ast
import math
from collections.abc import Callable, Iterable
from functools import cache, lru_cache, partial, reduce
from types import CodeType
from typing import Any, TypeVar

from specrun.model.case import Argument, Case, Expression
from specrun.model.dtypes import DTYPE_NAMES, DType
from specrun.model.generators import PACKERS
from specrun.model.record import Record, fields_of
from specrun.model.target import Target
from specrun.subjects.spec.module import CaseModule
from specrun.util.python import Names, free_names
from specrun.util.tracebacks import EXPRESSION_FILE, spec_error

T = TypeVar("T")


class Scope:
    def __init__(self, case: Case, module: CaseModule, target: Target, **replaced: Any) -> None:
        self.case, self.module = case, module
        self.axes = {name: in_torch(value) for name, value in case.axes.items()}
        self._layers: tuple[Names, ...] = (self.axes, replaced, module.names, target.names, predefined())

    def evaluate(self, key: str, expression: Expression, *layers: Names, into: Callable[[Any], T] = lambda x: x) -> T:
        """Earlier layers hide later ones. What goes wrong, in `into` too, is the spec's fault, in the key `key`."""
        try:
            return into(self.evaluate_as_is(expression, *layers))
        except Exception as error:
            raise spec_error(key, error, expression.at, self.module.locate) from error

    def evaluate_as_is(self, expression: Expression, *layers: Names) -> Any:
        names: dict[str, Any] = {"builtin_bool": bool}
        for name in free_names(expression.text):
            for layer in (*layers, *self._layers):
                if name in layer:
                    names[name] = layer[name]
                    break
        # `torch.compile` ties what it makes of a lambda's code to the globals that the code had then.
        compiled = _code.__wrapped__ if "lambda" in expression.text else _code
        return eval(compiled(expression.text), names)

    def arguments(self, tensors: Names, only: Iterable[Argument] | None = None) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for argument in self.case.args if only is None else only:
            values |= self.argument(argument, values, tensors)
        return values

    def argument(self, argument: Argument, *layers: Names) -> dict[str, Any]:
        def unpack(value: Any) -> dict[str, Any]:
            values = (value,) if len(argument.names) == 1 else tuple(value)
            if len(values) != len(argument.names):
                raise ValueError(f"{len(values)} values for {len(argument.names)} names")
            return dict(zip(argument.names, values, strict=True))

        return self.evaluate(f"args.{', '.join(argument.names)}", argument.value, *layers, into=unpack)


def in_torch(value: object) -> object:
    """An axis value, with dtypes as torch's."""
    import torch

    if isinstance(value, DType):
        return getattr(torch, value)
    if isinstance(value, Record):
        return Record(str(value), {name: in_torch(field) for name, field in fields_of(value).items()})
    return tuple(map(in_torch, value)) if isinstance(value, tuple) else value


def with_parameters(module: Any, named: Names | None = None, /, **parameters: Any) -> Any:
    """Puts the spec's tensors in place of a module's parameters or buffers. Dotted names go in `named`."""
    for path, tensor in {**(named or {}), **parameters}.items():
        *parents, name = path.split(".")
        owner = reduce(getattr, parents, module)
        if name not in owner._parameters and name not in owner._buffers:
            raise AttributeError(f"{type(owner).__name__} has no parameter or buffer '{name}'")
        (owner._parameters if name in owner._parameters else owner._buffers)[name] = tensor
    return module


def _packer(name: str, /, *args: Any, **keywords: Any) -> Any:
    from specrun.tensors import packing  # which needs all of torch

    return getattr(packing, name)(*args, **keywords)


@cache
def predefined() -> dict[str, object]:
    dtypes = {name: in_torch(value) for name, value in DTYPE_NAMES.items()}
    packers = {name: partial(_packer, name) for name in PACKERS}
    return dtypes | packers | {"inf": math.inf, "nan": math.nan, "with_parameters": with_parameters}


@lru_cache(maxsize=1024)
def _code(text: str) -> CodeType:
    tree = ast.parse(text, mode="eval")
    for node in ast.walk(tree):
        # `bool` is a dtype, but a dtype is never called.
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "bool":
            node.func.id = "builtin_bool"
    return compile(tree, EXPRESSION_FILE, "eval", dont_inherit=True)
