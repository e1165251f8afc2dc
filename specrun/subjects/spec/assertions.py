"""Evaluates `assert`, on the very tensors that the code under test had."""

import ast
import re
from collections.abc import Iterable, Iterator, ValuesView
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from specrun.engine import outputs
from specrun.engine.run import Run
from specrun.engine.subject import Assertion
from specrun.model.case import Expression
from specrun.model.signals import SpecError
from specrun.subjects.device import seed_torch
from specrun.subjects.spec.launcher import Launcher
from specrun.subjects.spec.names import ExpressionNames, Moment
from specrun.subjects.spec.scope import Names, Scope
from specrun.tensors.convert import as_tensor, bits_of

_ASKS_ABOUT_MEMORY = re.compile(r"stride|contiguous|data_ptr|storage|is_set_to|\bis\b(?! +(not +)?None)")
_OVER_ELEMENTS = ("all", "any", "equal", "allclose", "sum", "count_nonzero")


def evaluate_assertions(launcher: Launcher, run: Run) -> Iterator[Assertion]:
    if launcher.case.asserts:
        _put_back(run)
    for expression in launcher.case.asserts:
        try:
            assertion = _evaluate(launcher, run, expression, launcher.context.device, real=True)
        except SpecError:
            if _ASKS_ABOUT_MEMORY.search(expression.text):
                raise
            # It may use NumPy, or a table on the host. Only values matter to it, so copies will do.
            assertion = _evaluate(launcher, run, expression, torch.device("cpu"), real=False)
        yield assertion


def _put_back(run: Run) -> None:
    """A backward pass may have reused the memory of an output, and gradients collect elsewhere."""
    if not run.cotangents:
        return
    real = outputs.tensors_in("result", run.returned) | {name: run.live[name] for name in run.after}
    for path, kept in run.produced.items():
        if path not in real or real[path].layout != torch.strided or kept.is_complex():
            continue
        if not torch.equal(bits_of(real[path].detach()), bits_of(kept.to(real[path].device))):
            real[path].data.copy_(kept)
    for name, gradient in run.gradients.items():
        run.live[name].grad = None if gradient is None else gradient.to(run.live[name].device)


def _evaluate(launcher: Launcher, run: Run, expression: Expression, device: torch.device, *, real: bool) -> Assertion:
    copies, witness = ExpressionNames(launcher, run, device, upcast=False), _Witness()
    layers = copies.layers(copies.after)
    if real:
        layers = copies.layers(run.live, after=Moment(run.live, lambda: run.returned), result=run.returned)
    if "all" not in launcher.scope.module.names and "all" not in launcher.scope.axes:
        layers = (*layers, {"all": witness.all})
    seed_torch(launcher.seed, launcher.context)
    with nullcontext() if device.type == "cpu" else device, witness:
        truths = launcher.scope.evaluate("assert", expression, *layers, into=witness.truths)
    is_empty_by_design = any(not tensor.geometry.count for tensor in run.tensors.values())
    emptiness = witness.oddity
    if witness.sizes and not any(witness.sizes) and not is_empty_by_design:
        emptiness = "is over no elements"
    operands = partial(_operands, launcher.scope, expression, layers, device)
    return Assertion(" ".join(expression.text.split()), expression.at, truths, emptiness, operands)


def _operands(scope: Scope, expression: Expression, layers: tuple[Names, ...], device: torch.device) -> dict[str, Any]:
    tree = ast.parse(expression.text, mode="eval").body
    sides = [tree.left, *tree.comparators] if isinstance(tree, ast.Compare) else []
    texts = [ast.unparse(side) for side in sides if not isinstance(side, ast.Constant)]
    with nullcontext() if device.type == "cpu" else device:
        return {text: scope.evaluate("assert", Expression(text, expression.at), *layers) for text in texts}


class _Witness(TorchFunctionMode):
    """Counts the elements that an assert is true of. `all` of nothing is true."""

    def __init__(self) -> None:
        super().__init__()
        self.sizes: list[int] = []
        self.oddity: str | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "") in _OVER_ELEMENTS and args and isinstance(args[0], torch.Tensor):
            self.sizes.append(args[0].numel())
        return func(*args, **(kwargs or {}))

    def all(self, items: Iterable[object]) -> bool:
        count = 0
        for count, item in enumerate(items, 1):  # noqa: B007
            if not item:
                return False
        self.sizes.append(count)
        return True

    def truths(self, value: Any) -> torch.Tensor:
        """A flat or shaped tensor of booleans. NaN is not true."""
        if isinstance(value, zip | enumerate):
            self.oddity = "is an iterator of tuples, not of conditions"
        if isinstance(value, tuple | list | set | ValuesView | Iterator):
            items = [not bool((~self.truths(item)).any()) for item in value]
            if not items:
                self.sizes.append(0)
            return torch.tensor(items, dtype=torch.bool, device="cpu")
        if isinstance(value, torch.Tensor | np.ndarray | float):
            tensor = as_tensor(value).detach().cpu()
            if tensor.ndim:
                self.sizes.append(tensor.numel())
            return tensor if tensor.dtype == torch.bool else tensor.double().nan_to_num(0.0) != 0
        if callable(value):
            raise TypeError(f"{value!r} is a function, which is always true; call it")
        return torch.tensor(bool(value), device="cpu")
