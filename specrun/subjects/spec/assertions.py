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

from specrun.engine.run import Run
from specrun.engine.subject import Assertion
from specrun.model.case import Expression, Role, is_within
from specrun.model.signals import SpecError
from specrun.subjects.device import seed_torch
from specrun.subjects.executor.copies import Copies
from specrun.subjects.executor.executor import Executor
from specrun.subjects.spec.names import Moment, layers
from specrun.subjects.spec.scope import Scope
from specrun.tensors import nested
from specrun.tensors.convert import as_tensor, bits_of
from specrun.util.python import FORM_AND_STRIDES, Names, names_beyond_form

_ASKS_ABOUT_MEMORY = re.compile(r"stride|contiguous|data_ptr|storage|is_set_to|\bis\b(?! +(not +)?None)")
NAMED_OUTPUT = re.compile(r"\w+(?:\.grad\b|\[-?\d+\]|\['[^']*'\])*")
_SELECTIONS = ("masked_select", "nonzero", "argwhere", "index_select", "__index__")
_OVER_ELEMENTS = ("all", "any", "equal", "allclose", "sum", "count_nonzero")


def evaluate_assertions(scope: Scope, executor: Executor, run: Run) -> Iterator[Assertion]:
    if scope.case.asserts:
        _put_back(run)
    for expression in scope.case.asserts:
        try:
            assertion = _evaluate(scope, executor, run, expression, executor.context.device, real=True)
        except SpecError:
            if _ASKS_ABOUT_MEMORY.search(expression.text):
                raise
            # It may use NumPy, or a table on the host. Only values matter to it, so copies will do.
            assertion = _evaluate(scope, executor, run, expression, torch.device("cpu"), real=False)
        yield assertion


def _put_back(run: Run) -> None:
    """A backward pass may have reused the memory of an output, and gradients collect elsewhere."""
    if not run.cotangents:
        return
    real = nested.tensors_by_path("result", run.returned) | {name: run.live[name] for name in run.after}
    for path, kept in run.produced.items():
        if path not in real or real[path].layout != torch.strided or kept.is_complex():
            continue
        if not torch.equal(bits_of(real[path].detach()), bits_of(kept.to(real[path].device))):
            real[path].data.copy_(kept)
    for name, gradient in run.gradients.items():
        run.live[name].grad = None if gradient is None else gradient.to(run.live[name].device)


def _evaluate(
    scope: Scope, executor: Executor, run: Run, expression: Expression, device: torch.device, *, real: bool
) -> Assertion:
    copies, witness = Copies(run, device, upcast=False), _Witness()
    names = layers(scope, copies, copies.after)
    if real:
        names = layers(scope, copies, run.live, after=Moment(run.live, lambda: run.returned), result=run.returned)
    if "all" not in scope.module.names and "all" not in scope.axes:
        names = (*names, {"all": witness.all})
    seed_torch(executor.seed, executor.context)
    with nullcontext() if device.type == "cpu" else device, witness:
        truths = scope.evaluate("assert", expression, *names, into=witness.truths)
    is_empty_by_design = any(not tensor.geometry.count for tensor in run.tensors.values())
    emptiness = witness.oddity
    if witness.sizes and not any(witness.sizes) and not is_empty_by_design:
        emptiness = "is over no elements"
    operands = partial(_operands, scope, expression, names, device)
    text, named = " ".join(expression.text.split()), _outputs_read(expression, run)
    return Assertion(text, expression.at, truths, emptiness, operands, named, witness.selects, bool(witness.oddity))


def _outputs_read(expression: Expression, run: Run) -> tuple[str, ...]:
    read = names_beyond_form(expression.text, FORM_AND_STRIDES)
    written = {"result", "stdout", *(name for name, tensor in run.tensors.items() if tensor.role is not Role.IN)}
    written |= {name for name, value in run.args.items() if nested.tensors_by_path(name, value) or callable(value)}
    written |= {*run.views, *(f"{name}.grad" for name in run.gradients)}
    written = {name for name in written if {name.removesuffix(".grad"), "after"} & read}
    named = NAMED_OUTPUT.findall(expression.text.replace('"', "'"))
    return tuple(each for each in named if any(is_within(each, name) for name in written))


def _operands(scope: Scope, expression: Expression, names: tuple[Names, ...], device: torch.device) -> dict[str, Any]:
    tree = ast.parse(expression.text, mode="eval").body
    sides = [tree.left, *tree.comparators] if isinstance(tree, ast.Compare) else []
    texts = [ast.unparse(side) for side in sides if not isinstance(side, ast.Constant)]
    with nullcontext() if device.type == "cpu" else device:
        return {text: scope.evaluate("assert", Expression(text, expression.at), *names) for text in texts}


def _has_a_tensor(index: Any) -> bool:
    parts = index if isinstance(index, tuple) else (index,)
    bounds = [bound for part in parts if isinstance(part, slice) for bound in (part.start, part.stop)]
    return any(isinstance(each, torch.Tensor) for each in (*parts, *bounds))


class _Witness(TorchFunctionMode):
    """Counts the elements that an assert is true of. `all` of nothing is true."""

    def __init__(self) -> None:
        super().__init__()
        self.sizes: list[int] = []
        self.oddity: str | None = None
        self.selects = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        self.selects |= name in _SELECTIONS or (name == "__getitem__" and _has_a_tensor(args[1]))
        if name in _OVER_ELEMENTS and args and isinstance(args[0], torch.Tensor):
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
            numbers = tensor.double().nan_to_num(0.0)
            if tensor.is_floating_point() and not self.oddity and not ((numbers == 0) | (numbers == 1)).all():
                raise TypeError("it gives a number, which is true unless it is zero; compare it with something")
            return numbers != 0
        if callable(value):
            raise TypeError(f"{value!r} is a function, which is always true; call it")
        return torch.tensor(bool(value), device="cpu")
