"""Values and a spec's expressions as the source of a script."""

import ast
import base64
import builtins
import math
import zlib
from collections.abc import Iterable
from typing import Any

import torch
import triton.language as tl

from specrun.model.case import Expression
from specrun.model.record import Record, fields_of
from specrun.subjects.spec.scope import Scope
from specrun.tensors.convert import bits_of
from specrun.util.python import as_tuple, free_names

FEW = 16  # elements; more are packed


class Lines(list[str]):
    """The body of a script's `_main` as it is being written. A spec's names are its locals."""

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


def literal(value: Any) -> str | None:
    """None for a value that is not plain data."""
    if isinstance(value, Record):
        fields = ", ".join(f"{name!r}: {literal(each)}" for name, each in fields_of(value).items())
        return f"_record({str(value)!r}, {{{fields}}})"
    if type(value) is tuple:
        items = [item for item in map(literal, value) if item]
        return as_tuple(items) if len(items) == len(value) else None
    if type(value) is float and not math.isfinite(value):
        return str(value).replace("inf", "math.inf").replace("nan", "math.nan")
    if isinstance(value, torch.dtype):
        return str(value)
    if type(value) is tl.dtype:
        return repr(value).replace("triton.language", "tl")
    return repr(value) if value is None or type(value) in (bool, int, float, str) else None


def filled(bits: int, dtype: torch.dtype, shape: tuple[int, ...]) -> str:
    return f"torch.full({shape}, {bits:#x}, dtype=torch.int{8 * dtype.itemsize}).view({dtype})"


def tensor_source(key: str, tensor: torch.Tensor, packed: dict[str, str]) -> str:
    """Gives the very bits. What is too long to read is added to `packed`, under `key`."""
    flat, shape = tensor.detach().cpu().flatten().clone(memory_format=torch.contiguous_format), tuple(tensor.shape)
    is_uniform = len(flat) > 0 and bool((bits_of(flat) == bits_of(flat)[0]).all())
    shown = flat[:1] if is_uniform else flat
    if len(shown) <= FEW:
        is_narrow = flat.is_floating_point() and flat.itemsize < 8
        values = tuple(float(f"{each:.9g}") if is_narrow else each for each in shown.tolist())
        if torch.equal(bits_of(torch.tensor(values, dtype=flat.dtype)), bits_of(shown)):
            return f"torch.tensor({literal(values)}, dtype={flat.dtype}).{_shaping(shape, is_uniform)}"
    packed[key] = base64.b64encode(zlib.compress(flat.view(torch.uint8).numpy().tobytes(), 1)).decode()
    return f"_unpack({key!r}, {flat.dtype}, {shape})"


def _shaping(shape: tuple[int, ...], is_uniform: bool) -> str:
    return f"repeat({shape})" if is_uniform and shape else f"view({shape})"
