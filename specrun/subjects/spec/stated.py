"""Evaluates the `values` of a tensor, and which of its elements are `live`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from specrun.model.case import TensorSpec
from specrun.model.generators import GENERATORS, INVALID_SIZES, YIELDING
from specrun.model.signals import SpecError
from specrun.subjects.spec.scope import Scope
from specrun.tensors import nested
from specrun.tensors.coded import cast
from specrun.tensors.convert import as_tensor, moved
from specrun.tensors.guarded import HOST
from specrun.tensors.large import generators_for
from specrun.tensors.operand import Operand
from specrun.tensors.packing import pack4
from specrun.tensors.values import fitted, limits
from specrun.util.python import Lazy, Names


def values_in_shape(
    scope: Scope, spec: TensorSpec, names: Names, tensor: Operand, seed: int, home: torch.device
) -> torch.Tensor:
    shape, dtype = tensor.geometry.shape, tensor.dtype
    offered = {**generators_for(spec.name, shape, dtype, seed, home).names(), "pack4": partial(_pack4_into, dtype)}
    return _evaluate(
        scope, spec, "values", names, offered, partial(fitted, shape=shape, dtype=dtype, device=home), home
    )


def values_with_their_shape(scope: Scope, spec: TensorSpec, names: Names, dtype: torch.dtype) -> torch.Tensor:
    """For a tensor without a `shape`, which has no generators for that reason."""
    lowest, highest = limits(dtype)
    offered = {"lowest": lowest, "highest": highest, "pack4": partial(_pack4_into, dtype)}
    return _evaluate(scope, spec, "values", names, offered, lambda value: cast(as_tensor(value).detach(), dtype))


def live_elements(
    scope: Scope, spec: TensorSpec, names: Names, tensor: Operand, seed: int, home: torch.device
) -> torch.Tensor:
    shape = tensor.geometry.shape
    offered = generators_for(f"{spec.name}.live", shape, torch.int64, seed, home).names()
    return moved(_evaluate(scope, spec, "live", names, offered, partial(as_mask, shape), home), home)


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
    scope: Scope,
    spec: TensorSpec,
    field: str,
    names: Names,
    offered: Names,
    into: Callable[[Any], torch.Tensor],
    home: torch.device = HOST,
) -> torch.Tensor:
    """For a tensor whose `home` is the GPU, the other tensors are brought there."""
    key, expression = f"tensors.{spec.name}.{field}", getattr(spec, field)

    def refusing(generator: Callable[..., torch.Tensor], /, *args: Any, **keywords: Any) -> torch.Tensor:
        """A search must be able to tell sizes that have no valid input from any other fault."""
        try:
            if getattr(generator, "__name__", "") in GENERATORS:  # their parameters go to NumPy
                args, keywords = nested.map_tensors(torch.Tensor.cpu, (args, keywords))
            return moved(generator(*args, **keywords), home)
        except ValueError as error:
            raise SpecError(f"{key}: {error}", expression.at, code=INVALID_SIZES) from None

    def copy_of(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.clone() if home == HOST else tensor.to(home, copy=True)

    # The names of the generators give way to the spec's own.
    hidden = {*scope.axes, *YIELDING.intersection(scope.module.names)}
    own = {name: partial(refusing, each) if callable(each) else each for name, each in offered.items()}
    copies = Lazy(names, lambda name: nested.map_tensors(copy_of, names[name]))
    layers = (copies, {name: own[name] for name in own.keys() - hidden}, {"device": HOST})
    return scope.evaluate(key, expression, *layers, into=into)
