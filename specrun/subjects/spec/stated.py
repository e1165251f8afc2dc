"""Evaluates the `values` of a tensor, and which of its elements are `live`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from specrun.model.case import TensorSpec
from specrun.model.generators import INVALID_SIZES, YIELDING
from specrun.model.signals import SpecError
from specrun.subjects.spec.scope import Scope
from specrun.tensors import nested
from specrun.tensors.coded import cast
from specrun.tensors.convert import as_tensor
from specrun.tensors.operand import Operand
from specrun.tensors.packing import pack4
from specrun.tensors.values import Generators, fitted, limits
from specrun.util.python import Lazy, Names


def values_in_shape(scope: Scope, spec: TensorSpec, names: Names, tensor: Operand, seed: int) -> torch.Tensor:
    shape, dtype = tensor.geometry.shape, tensor.dtype
    offered = {**Generators(spec.name, shape, dtype, seed).names(), "pack4": partial(_pack4_into, dtype)}
    return _evaluate(scope, spec, "values", names, offered, partial(fitted, shape=shape, dtype=dtype))


def values_with_their_shape(scope: Scope, spec: TensorSpec, names: Names, dtype: torch.dtype) -> torch.Tensor:
    """For a tensor without a `shape`, which has no generators for that reason."""
    lowest, highest = limits(dtype)
    offered = {"lowest": lowest, "highest": highest, "pack4": partial(_pack4_into, dtype)}
    return _evaluate(scope, spec, "values", names, offered, lambda value: cast(as_tensor(value).detach().cpu(), dtype))


def live_elements(scope: Scope, spec: TensorSpec, names: Names, tensor: Operand, seed: int) -> torch.Tensor:
    shape = tensor.geometry.shape
    offered = Generators(f"{spec.name}.live", shape, torch.int64, seed).names()
    return _evaluate(scope, spec, "live", names, offered, partial(as_mask, shape)).cpu()


def as_mask(shape: tuple[int, ...], value: Any) -> torch.Tensor:
    mask = as_tensor(value)
    if mask.dtype != torch.bool:
        raise ValueError("a mask is true or false for each element; compare it with something, or call .bool()")
    try:
        return mask.expand(shape)
    except RuntimeError:
        raise ValueError(
            f"a mask of shape {list(mask.shape)} does not broadcast to {list(shape)}; for whole rows, add [:, None]"
        ) from None


def _pack4_into(
    own: torch.dtype, /, values: Any, dtype: torch.dtype | None = None, *more: Any, **keywords: Any
) -> torch.Tensor:
    return pack4(as_tensor(values), dtype or own, *more, **keywords)


def _evaluate(
    scope: Scope, spec: TensorSpec, field: str, names: Names, offered: Names, into: Callable[[Any], torch.Tensor]
) -> torch.Tensor:
    key, expression = f"tensors.{spec.name}.{field}", getattr(spec, field)

    def refusing(generator: Callable[..., torch.Tensor], /, *args: Any, **keywords: Any) -> torch.Tensor:
        """A search must be able to tell sizes that have no valid input from any other fault."""
        try:
            return generator(*args, **keywords)
        except ValueError as error:
            raise SpecError(f"{key}: {error}", expression.at, code=INVALID_SIZES) from None

    # The names of the generators give way to the spec's own; values are made on the host.
    hidden = {*scope.axes, *YIELDING.intersection(scope.module.names)}
    own = {name: partial(refusing, each) if callable(each) else each for name, each in offered.items()}
    copies = Lazy(names, lambda name: nested.map_tensors(torch.clone, names[name]))
    layers = (copies, {name: own[name] for name in own.keys() - hidden}, {"device": torch.device("cpu")})
    return scope.evaluate(key, expression, *layers, into=into)
