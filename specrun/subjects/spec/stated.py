"""Evaluates the `values` of a tensor."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from specrun.engine import outputs
from specrun.model.case import TensorSpec
from specrun.subjects.spec.scope import Lazy, Names, Scope
from specrun.tensors.convert import as_tensor, rounded
from specrun.tensors.values import Generators, fitted, limits


def values_in_shape(scope: Scope, spec: TensorSpec, names: Names, generators: Generators) -> torch.Tensor:
    into = partial(fitted, shape=generators.shape, dtype=generators.dtype)
    return _evaluate(scope, spec, names, generators.names(), into)


def values_with_their_shape(scope: Scope, spec: TensorSpec, names: Names, dtype: torch.dtype) -> torch.Tensor:
    """For a tensor without a `shape`, which has no generators for that reason."""
    offered = dict(zip(("lowest", "highest"), limits(dtype), strict=True))
    return _evaluate(scope, spec, names, offered, lambda value: rounded(as_tensor(value).detach().cpu(), dtype))


def _evaluate(
    scope: Scope, spec: TensorSpec, names: Names, offered: Names, into: Callable[[Any], torch.Tensor]
) -> torch.Tensor:
    assert spec.values
    # The names of the generators give way to the spec's own; values are made on the host.
    own = {name: value for name, value in offered.items() if name not in scope.axes}
    if "cu_seqlens" in scope.module.names:  # a setup's own function of this name comes first
        own.pop("cu_seqlens", None)
    copies = Lazy(names, lambda name: outputs.map_tensors(torch.clone, names[name]))
    layers = (copies, own, {"device": torch.device("cpu")})
    return scope.evaluate(f"tensors.{spec.name}.values", spec.values, *layers, into=into)
