"""Works out each tensor's shape, dtype and layout. It uses nothing of torch but its dtypes."""

import inspect
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from specrun.model.case import LAYOUTS, Case, TensorSpec
from specrun.model.dtypes import CODED, DTYPES, DType
from specrun.model.signals import SpecError
from specrun.subjects.spec.scope import Scope
from specrun.tensors.layouts import Geometry, geometry
from specrun.tensors.operand import Operand
from specrun.tensors.strides import with_strides
from specrun.util.python import FORM_AND_STRIDES, Lazy, Names, names_beyond_form

ContentOf = Callable[[TensorSpec, Operand, Names], Any]  # makes the tensor that later expressions see


def declare_tensors(scope: Scope, content_of: ContentOf) -> dict[str, Operand]:
    declarations = _Declarations(scope, content_of)
    for spec in scope.case.tensors:
        declarations.value_of(spec.name)
    return {spec.name: declarations.made[spec.name] for spec in scope.case.tensors}


class _Declarations:
    """Closures that call each other would be a cycle, which keeps large tensors alive until garbage is collected."""

    def __init__(self, scope: Scope, content_of: ContentOf) -> None:
        self._scope, self._content_of = scope, content_of
        self._specs = {spec.name: spec for spec in scope.case.tensors}
        self._arguments = {name: each for each in scope.case.args for name in each.names if name not in scope.axes}
        self._pending: list[str] = []
        self.made: dict[str, Operand] = {}

    def value_of(self, name: str) -> Any:
        if name in self.made:
            return self.made[name].content
        if name in self._pending:
            chain = " -> ".join([*self._pending, name])
            raise SpecError(f"'{name}' is defined through itself: {chain}", self._scope.case.at)
        others = Lazy((each for each in (*self._specs, *self._arguments) if each != name), self.value_of)
        self._pending.append(name)
        try:
            if name not in self._specs:
                return self._scope.argument(self._arguments[name], others)[name]
            tensor = _declare(self._specs[name], self._scope, others)
            self.made[name] = replace(tensor, content=self._content_of(self._specs[name], tensor, others))
            return self.made[name].content
        finally:
            self._pending.pop()


def _declare(spec: TensorSpec, scope: Scope, names: Names) -> Operand:
    key = f"tensors.{spec.name}"
    dtype, content = scope.evaluate(f"{key}.dtype", spec.dtype, names, into=as_dtype), None
    if has_the_shape_of_its_values(spec):
        from specrun.subjects.spec.stated import values_with_their_shape  # which needs all of torch

        content = values_with_their_shape(scope, spec, names, dtype)
        shape = tuple(content.shape)
    else:
        shape = scope.evaluate(f"{key}.shape", spec.shape, names, into=as_shape)
    placed = scope.evaluate(f"{key}.layout", spec.layout, names, into=partial(as_geometry, shape))
    grad = spec.grad is not None and scope.evaluate(f"{key}.grad", spec.grad, names, into=bool)
    if grad and (not dtype.is_floating_point or DType.parse(str(dtype)) in CODED):
        raise SpecError(f"{key}.grad: a tensor of {dtype} has no gradient", spec.at)
    return Operand(spec.name, spec.role, dtype, placed, grad, content)


def has_the_shape_of_its_values(spec: TensorSpec) -> bool:
    return spec.values is not None and spec.shape.text == "None"


def as_shape(value: Any) -> tuple[int, ...]:
    sizes = value if isinstance(value, tuple | list) else (value,)
    if not all(hasattr(size, "__index__") and not isinstance(size, bool) and size >= 0 for size in sizes):
        raise ValueError(f"a shape is a list of whole numbers, 0 or more; got {value!r}")
    return tuple(map(operator.index, sizes))


def as_dtype(value: Any) -> Any:
    """torch's dtype for a name, or for a dtype of torch or Triton."""
    import torch

    if (dtype := DType.parse(str(value))) is None:
        raise ValueError(f"{value!r} is not one of the dtypes {', '.join(DTYPES)}")
    return getattr(torch, dtype)


def as_geometry(shape: tuple[int, ...], value: Any) -> Geometry:
    if isinstance(value, Geometry):
        return value
    if isinstance(value, tuple | list):
        return with_strides(shape, value)
    if value not in LAYOUTS:
        raise ValueError(f"{value!r} is not one of the layouts {', '.join(LAYOUTS)}")
    return geometry(shape, str(value))


def values_may_shape_the_kernel(case: Case, kernel: Any) -> bool:
    """If not, the tensors' forms alone decide which kernel is compiled."""
    if case.call or not inspect.isfunction(getattr(kernel, "fn", None)) or getattr(kernel, "pre_run_hooks", None):
        return True  # a wrapper, a heuristic or a hook sees the tensors
    expressions = [
        *(argument.value for argument in case.args),
        *case.options.values(),
        case.grid,
        *(part for each in case.tensors for part in (each.shape, each.dtype, each.layout, each.grad)),
        *(each.values for each in case.tensors if has_the_shape_of_its_values(each)),
    ]
    names = {tensor.name for tensor in case.tensors}
    return any(names & names_beyond_form(each.text, FORM_AND_STRIDES) for each in expressions if each)
