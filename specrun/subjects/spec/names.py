"""The names that `expect`, `assert`, a mask and a tolerance's numbers see."""

from collections.abc import Callable
from typing import Any

import torch

from specrun.subjects.executor.copies import Copies
from specrun.subjects.spec.scope import Scope
from specrun.tensors import nested
from specrun.util.python import Lazy, Names


class Moment:
    """`before` or `after`: the tensors as attributes. `after` has a call's result too."""

    def __init__(self, tensors: Names, result: Callable[[], Any] | None = None) -> None:
        self._tensors, self._result = tensors, result

    def __getattr__(self, name: str) -> Any:
        if name == "result" and name not in self._tensors and self._result:
            return self._result()
        if name not in self._tensors:
            raise AttributeError(f"there is no tensor '{name}'")
        return self._tensors[name]


def layers(scope: Scope, copies: Copies, tensors: Names, **given: Any) -> tuple[Names, ...]:
    """`tensors` is what a tensor's bare name means: `before` or `after`. `given` replaces other names."""
    run = copies.run

    def result() -> Any:
        return nested.map_tensors(copies.copy, run.result)

    extras: dict[str, Callable[[], Any]] = {
        "before": lambda: Moment(copies.before),
        "after": lambda: Moment(copies.after, result if scope.case.call else None),
        "result": result,
        "stdout": lambda: run.printed.stdout,
        "cotangent": lambda: _one_or_all([copies.copy(each, f"d {path}") for path, each in run.cotangents.items()]),
        "device": lambda: copies.device,
    }
    defined = {name for name in extras if name in scope.axes or (name != "device" and name in scope.module.names)}
    others = Lazy(extras.keys() - defined, lambda name: given[name] if name in given else extras[name]())
    return _args(scope, copies, tensors), tensors, others


def _args(scope: Scope, copies: Copies, tensors: Names, count: int | None = None) -> Names:
    """An arg made of the spec's tensors is made again from the copies; any other keeps its value."""
    arguments = scope.case.args[:count]
    positions = {name: position for position, argument in enumerate(arguments) for name in argument.names}

    def value_of(name: str) -> Any:
        if name not in copies.run.views:
            return nested.map_tensors(lambda tensor: copies.copy(tensor, name), copies.run.args[name])
        earlier = _args(scope, copies, tensors, positions[name])
        return scope.argument(arguments[positions[name]], earlier, tensors)[name]

    # An arg named like a tensor is how the kernel gets that tensor; the name still means the tensor.
    return Lazy((name for name in positions if name not in tensors), value_of)


def _one_or_all(values: list[torch.Tensor]) -> Any:
    return values[0] if len(values) == 1 else tuple(values)
