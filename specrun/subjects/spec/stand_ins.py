"""Compiles a kernel without torch, which takes seconds to import: all that Triton needs of a tensor is its form.

Whatever needs more of torch fails here, and is compiled later by a process that has it.
"""

import sys
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Self

from specrun.backends.protocol import Depth, Launches
from specrun.backends.registry import backend_named
from specrun.conditions.rules import waivers
from specrun.model.case import Case
from specrun.model.dtypes import CODED, DTYPES, DType
from specrun.model.outcome import Outcome, Verdict
from specrun.model.signals import Signal
from specrun.subjects.context import Context
from specrun.subjects.spec.binding import bind
from specrun.subjects.spec.declared import declare_tensors
from specrun.subjects.spec.module import CaseModule
from specrun.subjects.spec.scope import Scope
from specrun.tensors.layouts import Geometry


class _TorchDType:
    def __init__(self, name: DType) -> None:
        self._name = name
        self.itemsize, self.is_floating_point, self.is_signed = name.itemsize, name.is_floating_point, name.is_signed

    def __repr__(self) -> str:
        return f"torch.{self._name}"


@dataclass(frozen=True, eq=False)
class _Tensor:
    dtype: _TorchDType
    geometry: Geometry

    @property
    def shape(self) -> tuple[int, ...]:
        return self.geometry.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]

    def stride(self, dim: int | None = None) -> Any:
        return self.geometry.strides if dim is None else self.geometry.strides[dim]

    def numel(self) -> int:
        return self.geometry.count

    def element_size(self) -> int:
        return self.dtype.itemsize

    def data_ptr(self) -> int:
        return self.geometry.misalignment * self.dtype.itemsize

    def ptr_range(self) -> int:
        return self.geometry.span * self.dtype.itemsize

    def _unchanged(self, *_: object) -> Self:
        return self

    zero_ = clone = copy_ = _unchanged  # for autotune's hooks


def _for_a_kernel(dtype: _TorchDType) -> _TorchDType:
    return _TorchDType(DTYPES["uint8"]) if DType.parse(repr(dtype)) in CODED else dtype


def stand_in_for_torch() -> None:
    torch = ModuleType("torch")
    vars(torch).update({name: _TorchDType(dtype) for name, dtype in DTYPES.items()})
    vars(torch).update(dtype=_TorchDType, Tensor=type("Tensor", (), {}), device=str)
    sys.modules["torch"] = torch


def compile_without_torch(case: Case, context: Context) -> Outcome:
    """`skipped` asks for another try with torch."""
    level = case.level or context.settings.level
    waived = frozenset(waivers(case, context.target, level))
    launches = Launches(context.runs_on, Depth.COMPILE_AHEAD, lock_file=context.lock_file, level=level, waived=waived)
    module, backend, verdict = CaseModule(case, context), None, Verdict.COMPILED
    try:
        backend = backend_named(case.backend)
        if backend.needs_torch_to_compile:
            return Outcome(Verdict.SKIPPED)
        with module.loaded(context, backend):
            scope = Scope(case, module, context.target)
            declared = declare_tensors(
                scope, lambda spec, tensor, names: _Tensor(_for_a_kernel(tensor.dtype), tensor.geometry)
            )
            tensors = {name: tensor.content for name, tensor in declared.items()}
            binding = bind(scope, backend, scope.arguments(tensors), tensors)
            with backend.watch(launches):
                backend.launch(module.kernel, binding.arguments, binding.grid, binding.options, launches)
    except (Exception, Signal) as error:
        verdict = Verdict.FAILED if backend and backend.is_compile_error(error) else Verdict.SKIPPED
    context.capture.forget_since()
    return Outcome(verdict, cache_misses=launches.cache_misses, compile_seconds=launches.compile_seconds)
