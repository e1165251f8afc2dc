"""Evaluates `assert`."""

import ast
from collections.abc import Iterator
from types import GeneratorType
from typing import Any

import numpy as np
import torch

from specrun.compare import pattern
from specrun.engine.run import Run
from specrun.model.case import Expression
from specrun.model.outcome import Finding, Kind
from specrun.subjects.spec.names import ExpressionNames, on_either_device
from specrun.subjects.spec.subject import SpecSubject
from specrun.tensors.convert import as_tensor


def check_assertions(subject: SpecSubject, run: Run) -> list[Finding]:
    def evaluate(device: torch.device) -> list[Finding]:
        view = ExpressionNames(subject, run, device, upcast=False)
        return [finding for each in subject.case.asserts for finding in _check(each, view)]

    return on_either_device(subject, evaluate) if subject.case.asserts else []


def _check(expression: Expression, view: ExpressionNames) -> Iterator[Finding]:
    scope, layers = view.subject.scope, view.layers(view.after)
    false = ~scope.evaluate("assert", expression, *layers, into=_truths)
    if not false.any():
        return
    count = f" for {int(false.sum())} of {false.numel()} elements{pattern.describe(false)}" if false.numel() > 1 else ""
    tree = ast.parse(expression.text, mode="eval").body
    operands = [tree.left, *tree.comparators] if isinstance(tree, ast.Compare) else []
    texts = [ast.unparse(operand) for operand in operands if not isinstance(operand, ast.Constant)]
    details = [
        f"{text} is {_shown(scope.evaluate('assert', Expression(text, expression.at), *layers))}" for text in texts
    ]
    message = f"assert: `{' '.join(expression.text.split())}` is false{count}"
    yield Finding(Kind.ASSERT, message, at=expression.at, details=tuple(details), error_map=pattern.error_map(false))


def _truths(value: Any) -> torch.Tensor:
    """A flat or shaped tensor of booleans. NaN is not true."""
    if isinstance(value, tuple | list | GeneratorType):
        return torch.tensor([bool(_truths(item).all()) for item in value], dtype=torch.bool, device="cpu")
    if isinstance(value, torch.Tensor | np.ndarray | float):
        tensor = as_tensor(value).detach().cpu()
        return tensor if tensor.dtype == torch.bool else tensor.double().nan_to_num(0.0) != 0
    if callable(value):
        raise TypeError(f"{value!r} is a function, which is always true; call it")
    return torch.tensor(bool(value), device="cpu")


def _shown(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        first = value.reshape(-1)[:8].tolist()
        return str(first[0] if value.numel() == 1 else first) + (" and more" if value.numel() > 8 else "")
    return f"{value!r:.300}"
