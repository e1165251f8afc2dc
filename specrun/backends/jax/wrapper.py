"""Writes the kernel that jax-triton launches, which only calls the one under test.

jax-triton wants whole contiguous arrays, and outputs last. So each tensor travels as the flat buffer that holds it and
its guard zones, and the wrapper points into that buffer: the kernel keeps its parameters, strides and starting values.
"""

import hashlib
import linecache
from collections.abc import Collection
from typing import Any

import numpy as np
import torch
import triton

from specrun.backends.triton.backend import as_triton_argument
from specrun.model.signals import Unsupported
from specrun.tensors.memory import Memory


class Wrapper:
    """Its parameters are `buffers`, then `scalars`, then `constants` and those named `varying`, which configs set."""

    def __init__(self, kernel: Any, arguments: dict[str, Any], varying: Collection[str], memory: Memory) -> None:
        self._kernel, self._varying, self._memory = kernel, varying, memory
        self.buffers: list[torch.Tensor] = []
        self.scalars: list[Any] = []
        self.constants: dict[str, Any] = {}
        self._globals: dict[str, Any] = {"tl": triton.language, "kernel_under_test": kernel, "__name__": __name__}
        is_constant = {parameter.name: parameter.is_constexpr for parameter in kernel.params}
        self._passed = {
            name: self._constant(value) if is_constant.get(name) else self._expression(name, value)
            for name, value in arguments.items()
            if name not in varying
        }

    def jitted(self, *, repeat_buffers: bool) -> Any:
        """`repeat_buffers` adds an unused parameter for each buffer as an output."""
        parameters = [
            *(f"buffer{number}" for number in range(len(self.buffers))),
            *(f"scalar{number}" for number in range(len(self.scalars))),
            *(f"output{number}" for number in range(len(self.buffers) * repeat_buffers)),
            *(f"{name}: tl.constexpr" for name in (*self.constants, *map(tuned, self._varying), "variant")),
        ]
        passed = self._passed | {name: tuned(name) for name in self._varying}
        name = f"jax_{self._kernel.fn.__name__}"
        call = f"kernel_under_test({', '.join(f'{name}={text}' for name, text in passed.items())})"
        source = f"def {name}({', '.join(parameters)}):\n    {call}\n"
        file = f"<specrun {hashlib.sha256(source.encode()).hexdigest()[:16]}>"
        linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)  # Triton reads it there
        exec(compile(source, file, "exec"), self._globals)
        return triton.jit(self._globals[name])

    def _expression(self, name: str, value: Any) -> str:
        if isinstance(value, torch.Tensor):
            return self._pointer(name, value)
        if isinstance(value, tuple):
            items = "".join(f"{self._expression(name, item)}, " for item in value)
            if type(value) is tuple:
                return f"({items})"
            self._globals[kind := f"tuple{len(self._globals)}"] = type(value)
            return f"{kind}({items})"
        if isinstance(value, int | float):
            # jax-triton would make a float a float64, and 1.0 or True the integer 1; Triton does neither.
            if value == 1 and type(value) is not int:
                return f"tl.full((), 1, {'tl.int1' if isinstance(value, bool) else 'tl.float32'})"
            self.scalars.append(np.float32(value) if isinstance(value, float) else value)
            return f"scalar{len(self.scalars) - 1}"
        if hasattr(value, "base"):  # a descriptor, or a reinterpreted tensor
            raise Unsupported(f"{name} is a {type(value).__name__}, which the JAX backend cannot pass to a kernel")
        return self._constant(value)

    def _constant(self, value: Any) -> str:
        self.constants[name := f"constant{len(self.constants)}"] = as_triton_argument(value)
        return name

    def _pointer(self, name: str, tensor: torch.Tensor) -> str:
        buffer = self._buffer_of(name, tensor)
        starts = [each.data_ptr() for each in self.buffers]
        if buffer.data_ptr() not in starts:
            self.buffers.append(buffer)
        number = [*starts, buffer.data_ptr()].index(buffer.data_ptr())
        pointer = f"buffer{number}"
        if self.buffers[number].dtype != tensor.dtype:
            pointer += f".to(tl.pointer_type({self._constant(tensor.dtype)}))"
        offset = (tensor.data_ptr() - buffer.data_ptr()) // tensor.element_size() if tensor.numel() else 0
        return f"{pointer} + {offset}"

    def _buffer_of(self, name: str, tensor: torch.Tensor) -> torch.Tensor:
        if not tensor.numel():
            return tensor.new_zeros(1)
        if (block := self._memory.block_of(tensor)) is None:  # an arg made it
            return tensor.new_empty(0).set_(tensor.untyped_storage())
        if block.geometry.far_pitch:
            raise Unsupported(f"{name} has the layout far, and JAX would need a copy of all the gigabytes between rows")
        return block.buffer.view(block.dtype)


def tuned(name: str) -> str:
    """The wrapper's name for a parameter that configs set. It must be none that `triton_call` takes for itself."""
    return f"tuned_{name}"
