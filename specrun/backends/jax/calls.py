"""Evaluates a `call` on JAX arrays under `jax.jit`. Its gradients are JAX's, handed to torch's autograd."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import jax
import numpy as np
import torch

from specrun.backends.jax.arrays import jax_dtype, to_jax, to_torch
from specrun.backends.jax.jitting import run_jitted
from specrun.backends.protocol import Launches

_JAX_OWNS_THE_MEMORY = "guard zones, poison and unchanged inputs: the arrays of a call are JAX's own"
_NO_STRIDES = "layouts: a JAX array has no strides"


def call(function: Callable[[Mapping[str, Any]], Any], values: dict[str, Any], launches: Launches) -> Any:
    program = _Program(function, values, launches)
    launches.not_checked(_JAX_OWNS_THE_MEMORY, check="bounds")
    if any(not tensor.is_contiguous() or tensor.data_ptr() % 16 for tensor in program.tensors):
        launches.not_checked(_NO_STRIDES, check="layouts")
    is_differentiated = any(tensor.requires_grad for tensor in program.tensors)
    outputs = _Bridge.apply(program, *program.tensors) if is_differentiated else program.run()  # type: ignore[no-untyped-call]
    return jax.tree.unflatten(program.result_form, outputs)


class _Program:
    """The call as a function of its tensors. All else that it reads is static."""

    result_form: Any

    def __init__(self, function: Callable[[Mapping[str, Any]], Any], values: dict[str, Any], launches: Launches):
        self._function, self._launches = function, launches
        self._leaves, self._form = jax.tree.flatten(values)
        self.tensors = [leaf for leaf in self._leaves if isinstance(leaf, torch.Tensor)]

    def _evaluate(self, *arrays: Any) -> list[Any]:
        remaining = iter(arrays)
        leaves = [next(remaining) if isinstance(leaf, torch.Tensor) else _static(leaf) for leaf in self._leaves]
        outputs, self.result_form = jax.tree.flatten(self._function(jax.tree.unflatten(self._form, leaves)))
        return list(outputs)

    def _jitted(self, function: Callable[..., Any], tensors: list[torch.Tensor], *leading: Any) -> Any:
        with self._widths_kept():
            arrays = [to_jax(tensor, self._launches) for tensor in tensors]
            results = run_jitted(function, [*leading, *arrays], self._launches)
        self._launches.can_hide_fills = False  # there are none, so further runs would show nothing
        return results

    def _widths_kept(self) -> AbstractContextManager[Any]:
        """JAX narrows 64 bits to 32 unless it is told not to, and being told also changes its default dtypes."""
        is_wide = any(tensor.element_size() // (1 + tensor.is_complex()) == 8 for tensor in self.tensors)
        return jax.enable_x64(True) if is_wide else nullcontext()

    def run(self) -> list[torch.Tensor]:
        outputs = self._jitted(lambda *arrays: self._evaluate(*arrays), self.tensors)
        return [to_torch(output, self._launches) for output in outputs]

    def run_forward(self) -> list[torch.Tensor]:
        def forward(*arrays: Any) -> Any:
            def of_tracked(*tracked: Any) -> list[Any]:
                remaining = iter(tracked)
                pairs = zip(self.tensors, arrays, strict=True)
                return self._evaluate(*(next(remaining) if tensor.requires_grad else array for tensor, array in pairs))

            pairs = zip(self.tensors, arrays, strict=True)
            return jax.vjp(of_tracked, *(array for tensor, array in pairs if tensor.requires_grad))

        self._outputs, self._pullback = self._jitted(forward, self.tensors)
        return [to_torch(output, self._launches) for output in self._outputs]

    def run_backward(self, cotangents: list[torch.Tensor]) -> list[torch.Tensor | None]:
        def backward(pullback: Any, *arrays: Any) -> Any:
            return pullback([_cotangent(array, output) for array, output in zip(arrays, self._outputs, strict=True)])

        gradients = iter(self._jitted(backward, cotangents, self._pullback))
        return [to_torch(next(gradients), self._launches) if each.requires_grad else None for each in self.tensors]


def _static(value: Any) -> Any:
    return jax_dtype(value) if isinstance(value, torch.dtype) else value


def _cotangent(array: Any, output: Any) -> Any:
    """JAX has a dtype of its own for the cotangent of an integer."""
    return array if jax.numpy.issubdtype(output.dtype, np.inexact) else np.zeros(output.shape, jax.dtypes.float0)


class _Bridge(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, program: _Program, *_: torch.Tensor) -> tuple[torch.Tensor, ...]:
        context.program = program
        return tuple(program.run_forward())

    @staticmethod
    def backward(context: Any, *cotangents: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        return None, *context.program.run_backward(list(cotangents))
