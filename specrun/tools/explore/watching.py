"""What is noted of a neighbour beside its verdict: how its reference indexes, and what its kernels are told."""

import inspect
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from specrun.backends.kernel_code import is_constexpr, unwrapped
from specrun.backends.launch import Launch
from specrun.backends.workload import Tally
from specrun.model.case import Role
from specrun.model.exploring import Move
from specrun.search.sightings import GRID, Clues, KernelParameter, Sighting
from specrun.search.steps import Route
from specrun.search.tensor_steps import GROWTH
from specrun.subjects.executor.subject import ExecutedSubject
from specrun.tensors import nested

_BROADCASTING = frozenset(
    """add sub mul div truediv pow iadd isub imul maximum minimum where masked_fill lerp addcmul
    eq ne lt le gt ge and or""".split()  # noqa: SIM905
)
_STORING = ("setitem", "index_put", "index_copy", "scatter")
_ADDING = ("iadd", "accumulate", "index_add", "scatter_add", "scatter_reduce", "index_reduce", "bincount")


class Indexing(TorchFunctionMode):
    """Tells a reference that takes an input on purpose from one that torch merely lets through.

    torch counts a negative index from the end and broadcasts a dimension of 1, and a loop over one tensor's rows never
    sees the rest of another's.
    """

    def __init__(self, path: Route, clues: Clues) -> None:
        super().__init__()
        known = {each.value for each in clues.sentinels if each.by_reference}
        planted = (step.new for step in path if step.move is Move.VALUES and type(step.new) is int)
        self._has_unknown_sentinel = any(each < 0 and each not in known for each in planted)
        self._listed = next((step.old for step in path if step.move is Move.SHAPE), None)
        self.has_wrapped = False
        self.broadcasts: set[tuple[str, int, int]] = set()  # each with its operand, and its dimension from the last
        self.overshoots: set[int] = set()
        self._called: set[str] = set()
        self._cuts: list[bool] = []  # for each in the longer dimension, whether it takes just the extra off

    @property
    def trims(self) -> bool:
        return bool(self._cuts) and all(self._cuts)

    @property
    def overwrites(self) -> bool:
        """It stores by index, and so would keep just one of two values that go to the same place."""
        return not self._called.isdisjoint(_STORING) and self._called.isdisjoint(_ADDING)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, result = getattr(func, "__name__", ""), func(*args, **(kwargs or {}))
        self._called |= {name.strip("_"), *(key for key, value in (kwargs or {}).items() if value is True)}
        self._called |= {"iadd"} if name == "add_" else set()
        if name.strip("_") in _BROADCASTING and len(operands := nested.tensors_in(args)) > 1:
            for place, sizes in enumerate(zip(*(each.shape[::-1] for each in operands), strict=False)):
                self.broadcasts |= {(name, sizes.index(1), place)} if 1 in sizes and max(sizes) > 1 else set()
        if self._has_unknown_sentinel and (name in ("__getitem__", "__setitem__") or name.startswith("index_put")):
            for index in args[1] if isinstance(args[1], tuple) else [args[1]]:
                for each in (index.start, index.stop) if isinstance(index, slice) else [index]:
                    if isinstance(each, torch.Tensor | int | list):
                        self.has_wrapped |= bool((torch.as_tensor(each) < 0).any())
        if self._listed and name in ("__getitem__", "narrow", "index_select", "gather"):
            before, after, listed = list(args[0].shape), list(result.shape), self._listed
            if after.count(listed + GROWTH) < before.count(listed + GROWTH):
                is_a_lookup = any(each.ndim for each in nested.tensors_in(args[1:]))
                is_a_cut = is_a_lookup or after.count(listed) > before.count(listed)
                self._cuts.append(is_a_cut and not _pairs_rows(name, args, kwargs or {}, listed))
        if name == "__getitem__":
            self.overshoots |= _overshoots(args[1], result)
        return result


def _pairs_rows(name: str, args: Any, kwargs: dict[str, Any], listed: int) -> bool:
    """As `x.gather(1, y)`, `x[arange(B), y]` and a permutation do. That they pass over more rows is an accident."""
    if name == "gather":
        dimension = kwargs["dim"] if "dim" in kwargs else args[1]
        return bool(args[0].shape[dimension] != listed + GROWTH)
    indices, rows = [each.flatten().tolist() for each in nested.tensors_in(args[1:])], list(range(listed))
    return any(sorted(each) == rows and (len(indices) > 1 or each != rows) for each in indices)


def _overshoots(index: Any, result: torch.Tensor) -> set[int]:
    """Each `n` of a slice `[:n]` that gave fewer."""
    slices = (each for each in (index if isinstance(index, tuple) else [index]) if isinstance(each, slice))
    stops = {int(each.stop) for each in slices if each.start is None and each.step is None and each.stop is not None}
    return {stop for stop in stops if stop > 0 and stop not in result.shape}


class LaunchNotes:
    """Notes what the kernels of a subject's first run are told."""

    def __init__(self, subject: ExecutedSubject) -> None:
        self._subject, self._tally = subject, Tally()
        self._told: dict[KernelParameter, set[object]] = defaultdict(set)
        self._constexprs: set[KernelParameter] = set()

    def note(self, launch: Launch) -> AbstractContextManager[object] | None:
        if len(self._subject.launches) > 1:
            return None
        kernel, parameters = launch.function.__name__, inspect.signature(launch.function).parameters
        for name, value in launch.arguments.items():
            self._told[kernel, name].update(_scalars(value))
            if name in parameters and ("constexpr" in str(parameters[name].annotation) or is_constexpr(value)):
                self._constexprs.add((kernel, name))
        try:
            self._told[kernel, GRID].add(launch.sizes())
        except Exception:  # a faulty grid is for the launch itself to report
            return None
        return self._tally.around(launch)

    def sighting(self, so_far: Sighting) -> Sighting:
        tensors = self._subject.tensors
        integers = {
            name: each.content
            for name, each in tensors.items()
            if not each.dtype.is_floating_point and each.role is not Role.OUT and each.geometry.count
        }
        return replace(
            so_far,
            **vars(self._tally.workload(each.geometry.shape for each in tensors.values())),
            told={key: frozenset(values) for key, values in self._told.items() if values},
            constexprs=frozenset(self._constexprs),
            largest={name: int(values.double().max()) for name, values in integers.items()},
            distinct=frozenset(name for name, values in integers.items() if _are_distinct(values)),
        )


def _are_distinct(integers: torch.Tensor) -> bool:
    """But for negative ones, which mark padding."""
    indices = integers.long()[integers.long() >= 0]
    return bool(indices.sort().values.diff().all())


def _scalars(value: Any) -> Iterator[object]:
    value = unwrapped(value)
    if isinstance(value, tuple | list):
        yield from (each for item in value for each in _scalars(item))
    elif type(value) in (bool, int, float, str, type(None)):
        yield value
    elif hasattr(value, "block_shape"):  # a descriptor
        yield from _scalars((value.shape, value.strides))
