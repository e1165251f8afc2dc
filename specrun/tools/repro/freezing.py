"""For `repro`: works out on the host what a case asks of its setup's helpers, so that a script can do without them.

It imports torch and runs the setup, but launches nothing.
"""

import math
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from specrun.backends.protocol import Depth, Launches
from specrun.backends.registry import backend_named
from specrun.engine.run import Run
from specrun.model.case import Case, Expression, Role, TensorSpec
from specrun.model.change import Change
from specrun.model.dtypes import DType
from specrun.model.settings import Settings
from specrun.pool.settings import CONFIRMING_COMPILER
from specrun.subjects.context import Context
from specrun.subjects.device import seed_torch
from specrun.subjects.spec.launcher import Launcher
from specrun.subjects.spec.module import CaseModule
from specrun.subjects.spec.reference import SpecReference
from specrun.tensors.convert import as_tensor, bits_of, name_of, rounded
from specrun.util.capture import Capture
from specrun.util.python import free_names

MOST_ELEMENTS = 512


def frozen(case: Case, seed: int, helpers: frozenset[str]) -> Case:
    """With literals for the expressions that read one of `helpers`, where those say exactly the same."""
    with tempfile.TemporaryDirectory() as folder:
        context = Context(CONFIRMING_COMPILER, CONFIRMING_COMPILER, Settings(Path(folder), seed=seed), Capture())
        module, backend = CaseModule(case, context), backend_named(case.backend)
        seed_torch(case.seed_under(seed), context)
        with module.loaded(context, backend):
            return _Freezer(Launcher(case, context, module, backend, Depth.RUN, frozenset()), helpers).case()


class _Freezer:
    def __init__(self, subject: Launcher, helpers: frozenset[str]) -> None:
        self.subject, self.scope, self.helpers = subject, subject.scope, helpers
        self.tensors = {name: _laid_out(each.content, each.geometry.strides) for name, each in subject.tensors.items()}
        seed_torch(subject.seed, subject.context)
        self.args = self.scope.arguments(self.tensors)

    def case(self) -> Case:
        case = self.subject.case
        args = [replace(each, value=self._swap(each.value, self._arg_text, each.names)) for each in case.args]
        tolerance = [
            replace(rule, numbers={name: self._plain(each) for name, each in rule.numbers.items()})
            for rule in case.tolerance
        ]
        return replace(
            case,
            tensors=tuple(map(self._tensor, case.tensors)),
            args=tuple(args),
            grid=case.grid and self._plain(case.grid),
            tolerance=tuple(tolerance),
            expect={key: self._swap(each, self._expected_text, key) for key, each in case.expect.items()},
        )

    def _swap(self, expression: Expression, text_of: Callable[[Any], str | None], subject: object) -> Expression:
        text = text_of(subject) if free_names(expression.text) & self.helpers else None
        return Expression(text, expression.at) if text else expression

    def _tensor(self, spec: TensorSpec) -> TensorSpec:
        declared = self.subject.tensors[spec.name]
        return replace(
            spec,
            shape=self._swap(spec.shape, _plain_text, declared.geometry.shape),
            dtype=Expression(str(declared.dtype), spec.dtype.at),
            values=spec.values and self._swap(spec.values, _tensor_text, declared.content),
        )

    def _arg_text(self, names: tuple[str, ...]) -> str | None:
        return _plain_text(self.args[names[0]] if len(names) == 1 else tuple(self.args[name] for name in names))

    def _plain(self, expression: Expression) -> Expression:
        def text_of(each: Expression) -> str | None:
            return _plain_text(self.scope.evaluate("a number", each, self.args, self.tensors))

        return self._swap(expression, text_of, expression)

    def _expected_text(self, output: str) -> str | None:
        case, tensor = self.subject.case, self.subject.tensors[output]
        if free_names(case.expect[output].text) & {"after", "stdout"} or tensor.role is Role.IN:
            return None
        if tensor.dtype.is_floating_point and not _has_stated_bound(case, output):
            return None  # the default bound asks the reference how far rounding moves it
        if any(
            isinstance(each, torch.Tensor | tuple | list | dict) and not _plain_text(each)
            for each in self.args.values()
        ):
            return None
        run = Run(Change(), self.subject.tensors, Launches(CONFIRMING_COMPILER), args=self.args)
        want = as_tensor(SpecReference(self.subject, run).values[output])
        is_possible = tensor.dtype.is_floating_point or bool(want.double().isfinite().all())
        return _tensor_text(rounded(want, tensor.dtype), any_nan=True) if is_possible else None


def _has_stated_bound(case: Case, output: str) -> bool:
    rules = [rule for rule in case.tolerance if rule.output in (None, output)]
    stated = (rule.exact or rule.numbers.keys() - {"max_mismatched_ratio"} for rule in rules)
    return all(stated) and any(rule.when is None for rule in rules)


def _laid_out(values: torch.Tensor, strides: tuple[int, ...]) -> torch.Tensor:
    return torch.empty_strided(values.shape, strides, dtype=values.dtype).copy_(values)


def _plain_text(value: object) -> str | None:
    if type(value) is tuple:
        items = [_plain_text(item) for item in value]
        return None if None in items else f"({', '.join(map(str, items))}{',' * (len(items) == 1)})"
    if type(value) is float:
        return repr(value) if math.isfinite(value) else f"{'-' * (value < 0)}math.{abs(value)}"
    if isinstance(value, torch.dtype) and DType.parse(name_of(value)):
        return str(value)
    return repr(value) if value is None or type(value) in (int, bool, str) else None


def _tensor_text(values: torch.Tensor, *, any_nan: bool = False) -> str | None:
    """With as few digits as give the same bits. A literal cannot hold the payload of a NaN."""
    if not 0 < values.numel() <= MOST_ELEMENTS:
        return None
    items = (values.double() if values.is_floating_point() else values).tolist()
    for digits in (5, 9, 17):
        text = f"torch.tensor({_listed(items, digits)}, dtype={values.dtype})"
        again = eval(text, {"torch": torch, "math": math})
        same = bits_of(again) == bits_of(values)
        if (same | (again.double().isnan() & values.double().isnan() & any_nan)).all():
            return text
    return None


def _listed(items: Any, digits: int) -> str:
    if isinstance(items, list):
        return f"[{', '.join(_listed(item, digits) for item in items)}]"
    return str(_plain_text(float(f"{items:.{digits}g}") if isinstance(items, float) else items))
