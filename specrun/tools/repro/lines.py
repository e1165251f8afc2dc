"""The body of a script's `_main` as it is being written. A spec's names are its locals."""

import ast
import builtins
from collections.abc import Iterable
from typing import Any

import torch

from specrun.model.case import Expression
from specrun.subjects.spec.scope import Scope
from specrun.tools.repro.data import literal, tensor_source
from specrun.util.python import free_names


class Lines(list[str]):
    def __init__(self, scope: Scope, tensors: Iterable[str]) -> None:
        self.scope, self.packed = scope, dict[str, str]()
        self.own = {*tensors, *(name for argument in scope.case.args for name in argument.names)}
        self.parameters: dict[str, str] = {}  # of `_main`: axes, and globals that a local would hide

    def tensor(self, key: str, tensor: torch.Tensor) -> str:
        return tensor_source(key, tensor, self.packed)

    def expression(self, expression: Expression) -> str:
        """On one line. What it reads of the axes and the target becomes parameters."""
        for name in sorted(free_names(expression.text)):
            if name in self.scope.axes:
                self.parameters[name] = str(literal(self.scope.axes[name]))
            elif name in self.scope.module.names or (hasattr(builtins, name) and name != "bool"):
                if name in self.own:
                    self.parameters.setdefault(name, name)
            elif name != "bool" and name not in self.own and (text := literal(self._predefined(name, expression))):
                self.parameters[name] = text
        tree = ast.parse(expression.text.strip(), mode="eval")
        called = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
        for node in ast.walk(tree):
            if isinstance(node, ast.Name) and node.id == "bool" and node not in called:
                node.id = "torch.bool"
        return ast.unparse(tree)

    def _predefined(self, name: str, within: Expression) -> Any:
        try:
            return self.scope.evaluate_as_is(Expression(name, within.at))
        except NameError:  # such as `result`, which the script assigns
            return NotImplemented

    def function(self) -> str:
        parameters = ", ".join(f"{name}={value}" for name, value in self.parameters.items())
        return "\n    ".join([f"def _main({parameters}):", *self])
