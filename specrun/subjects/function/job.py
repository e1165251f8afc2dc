"""What a caller of `specrun.check` asks for. Mistakes in it are refused here, before anything runs."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import torch

from specrun.backends.launched import plain_function
from specrun.compare.tolerance import Tolerance
from specrun.model.case import Case, WaiveRule
from specrun.model.change import Labels
from specrun.model.checks import CHECK_NAMES, FORMER_NAMES, Level, level_named
from specrun.model.dtypes import DType
from specrun.model.exploring import EXPLORE_NAMES
from specrun.model.location import Location
from specrun.subjects.function.inputs import Inputs
from specrun.tensors.layouts import Geometry
from specrun.util.wording import did_you_mean

_TOLERANCE_KEYS = [each.name for each in fields(Tolerance)]
_OPTIONS = ("level", "fixed", "waive", "upcast", "guard_allocations", "timeout", "explore")


@dataclass(frozen=True)
class FunctionJob:
    function: Callable[..., Any]
    reference: Callable[..., Any]
    inputs: Inputs
    at: Location  # of the call to `specrun.check`
    level: Level
    fixed: frozenset[str]  # tensors whose values no probe may change
    waived: tuple[str, ...]
    upcast: bool
    guard_allocations: bool
    tolerance: Tolerance
    timeout: float
    default_device: torch.device  # the caller's
    differentiated: frozenset[str]  # tensors whose gradients are compared
    # These three are for a neighbour of what the caller gave.
    may_assert_on_gpu: bool = False  # its reference may refuse the inputs, and so is first tried on the host alone
    layouts: Mapping[str, Geometry] = field(default_factory=dict)
    configs: Labels = ()
    redraw: Callable[[int], Sequence[Any]] | None = None  # gives other valid inputs for a seed

    def outline(self) -> Case:
        """Its name, place, waivers and timeout. A report shows the inputs in place of axes."""
        function = getattr(self.function, "func", self.function)  # of a `partial`
        name = getattr(function, "__name__", type(function).__name__)
        waive = (WaiveRule(at=self.at, checks=self.waived, reason="waived in the call"),)
        case = Case(name=name, entry=name, at=self.at, axes=self.inputs.described(), seed=0, waive=waive)
        return replace(case, timeout=self.timeout, configs=self.configs)


def job_of(
    function: Callable[..., Any],
    reference: Callable[..., Any],
    given: Sequence[Any],
    at: Location,
    level: str,
    fixed: str | Collection[str],
    waive: str | Collection[str],
    upcast: bool,
    guard_allocations: bool,
    timeout: float | None,
    tolerance: Mapping[str, Any],
) -> FunctionJob:
    inputs = _inputs(function, reference, given)
    return FunctionJob(
        function,
        reference,
        inputs,
        at,
        level_named(level),
        _fixed(fixed, inputs),
        _waivers(waive),
        upcast,
        guard_allocations,
        _tolerance(tolerance),
        _timeout(timeout),
        torch.get_default_device(),
        frozenset(name for name, each in inputs.tensors.items() if each.requires_grad and torch.is_grad_enabled()),
    )


def _inputs(function: object, reference: object, inputs: Sequence[Any]) -> Inputs:
    if plain_function(function):
        raise TypeError("specrun.check takes a function that launches the kernel and returns its output, not a kernel")
    if not callable(function):
        raise TypeError(f"the function to check must be callable, and is a {type(function).__name__}")
    if not callable(reference):
        raise TypeError(
            f"the reference must be a function of the same inputs, and is a {type(reference).__name__}; "
            "specrun.assert_close compares values that you already have"
        )
    return Inputs(inputs, (function, reference))


def _timeout(seconds: float | None) -> float:
    if seconds is None:
        return math.inf
    if not isinstance(seconds, int | float) or not seconds > 0:
        raise ValueError(f"timeout must be a number of seconds above 0, or None; got {seconds!r}")
    return seconds


def _tolerance(given: Mapping[str, Any]) -> Tolerance:
    for key, value in given.items():
        if key not in _TOLERANCE_KEYS:
            hint = (
                did_you_mean(key, [*_TOLERANCE_KEYS, *_OPTIONS]) or "; bind the function's own with functools.partial"
            )
            raise TypeError(f"specrun.check has no keyword '{key}'{hint}")
        if key == "precision":
            given = {**given, key: None if value is None else str(DType.parse(str(value)) or value)}
        elif value is not None and not hasattr(value, "__float__"):
            raise TypeError(f"{key} must be a number; got {value!r}")
    return Tolerance(**{key: value for key, value in given.items() if value is not None})


def _waivers(waive: str | Collection[str]) -> tuple[str, ...]:
    names = (waive,) if isinstance(waive, str) else tuple(waive)
    for name in names:
        if name not in (*CHECK_NAMES, *FORMER_NAMES, *EXPLORE_NAMES):
            raise ValueError(f"waive: unknown check {name!r}{did_you_mean(str(name), CHECK_NAMES, or_list=True)}")
    return tuple(FORMER_NAMES.get(name, name) for name in names)


def _fixed(fixed: str | Collection[str], inputs: Inputs) -> frozenset[str]:
    """A parameter's name stands for all the tensors that it holds."""
    names, known = (fixed,) if isinstance(fixed, str) else tuple(fixed), [*inputs.parameters, *inputs.parameter_of]
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"fixed takes the names of inputs, such as '{known[0] if known else 'x'}'")
        if name not in known:
            raise ValueError(f"fixed: unknown input '{name}'{did_you_mean(name, dict.fromkeys(known), or_list=True)}")
    return frozenset(name for name, parameter in inputs.parameter_of.items() if name in names or parameter in names)
