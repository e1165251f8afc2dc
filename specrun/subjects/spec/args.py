"""A case's `args` in one run. Tensors among them are guarded and watched, like those of `tensors`."""

import ast
from collections.abc import Iterator
from contextlib import nullcontext
from functools import lru_cache
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from specrun.engine.run import ArgTensor, Run
from specrun.model.case import Argument
from specrun.model.dtypes import DTYPES
from specrun.subjects.executor.definition import Args
from specrun.subjects.replacements import replacements_in_force
from specrun.subjects.spec.scope import Scope
from specrun.tensors import nested
from specrun.tensors.convert import name_of
from specrun.tensors.layouts import Geometry
from specrun.tensors.memory import Memory
from specrun.util.python import Names, free_names


class SpecArgs(Args):
    def __init__(
        self, scope: Scope, tensors: Names, memory: Memory, device: torch.device, run: Run, kept: Names
    ) -> None:
        super().__init__()
        self._case, self._memory, self._device, self._run = scope.case, memory, device, run
        self._own = {tensor.untyped_storage().data_ptr() for tensor in tensors.values()}
        self._watched: dict[tuple[str, str], tuple[torch.Tensor, torch.Tensor]] = {}  # by arg and path
        for argument in self._case.args:
            if is_kept := all(name in kept and name not in tensors for name in argument.names):
                values = {name: kept[name] for name in argument.names}
            else:
                with replacements_in_force() if self._case.call else nullcontext():  # it may be the module under test
                    values = scope.argument(argument, self.values, tensors)
            for name, value in values.items():
                self._add(argument, name, value, is_kept=is_kept)

    def _add(self, argument: Argument, name: str, value: Any, *, is_kept: bool) -> None:
        run, held = self._run, nested.tensors_in(value)
        from_tensors = free_names(argument.value.text) & (run.tensors.keys() | run.views)
        if from_tensors and any(tensor.requires_grad or self._is_own(tensor) for tensor in held):
            run.views.add(name)
        else:
            run.args[name] = nested.map_tensors(lambda tensor: tensor.detach().clone(), value)
        if self._case.guard_allocations and _makes_its_value(argument.value.text) and not is_kept:
            value = self._guarded(name, value)
        self.values[name] = value
        for path, tensor in nested.tensors_by_path(name, value).items():
            if _is_plain(tensor) and not self._is_own(tensor):
                self._watched[name, path] = (tensor.detach().clone(), tensor.detach())

    def _is_own(self, tensor: torch.Tensor) -> bool:
        return _is_plain(tensor) and tensor.untyped_storage().data_ptr() in self._own

    def _guarded(self, name: str, value: Any) -> Any:
        """A copy with guard zones, if nothing else can see that it is one."""
        if type(value) is not torch.Tensor or not _is_plain(value) or value.device != self._device:
            return value
        is_shared = value._base is not None or self._memory.block_of(value)
        if is_shared or value.requires_grad or not value.numel() or 0 in value.stride():
            return value
        geometry = Geometry(tuple(value.shape), value.stride())
        with _disable_current_modes():  # in a run without rounding, one would widen the dtype and not the memory
            return self._memory.place(name, value.dtype, geometry, value.device, value).tensor

    def tensors(self, returned: Any) -> Iterator[ArgTensor]:
        """After the run. One that the call returns, or that an assert reads, is an output and is judged as such."""
        case = self._case
        asserted = {name for each in case.asserts for name in free_names(each.text)}
        expected = {name for each in case.expect.values() for name in free_names(each.text)}
        results = {each.data_ptr() for each in nested.tensors_in(returned) if _is_plain(each)}
        for (name, path), (before, tensor) in self._watched.items():
            if name not in asserted and tensor.data_ptr() not in results:
                yield ArgTensor(path, before, tensor, name in expected)


def _is_plain(tensor: torch.Tensor) -> bool:
    is_ordinary = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
    return is_ordinary and not tensor.is_meta and name_of(tensor.dtype) in DTYPES


@lru_cache(maxsize=1024)
def _makes_its_value(expression: str) -> bool:
    """As against naming one that other code holds too."""
    return isinstance(ast.parse(expression, mode="eval").body, ast.Call | ast.BinOp | ast.UnaryOp | ast.Compare)
