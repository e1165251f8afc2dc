"""What a run's launches tell of the sizes that matter to its kernels."""

import inspect
import math
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any

from specrun.backends.kernel_code import is_constexpr, unwrapped, values_named_by, with_helpers
from specrun.backends.launch import Launch, observing
from specrun.model.sizes import Workload


@dataclass
class Tally:
    blocks: set[int] = field(default_factory=set)
    constants: set[int] = field(default_factory=set)
    grids: set[int] = field(default_factory=set)
    paths: set[str] = field(default_factory=set)
    accesses: int = 0

    @contextmanager
    def around(self, launch: Launch) -> Iterator[None]:
        parameters, arguments = inspect.signature(launch.function).parameters, launch.with_defaults(launch.arguments)
        constexprs = {
            name: unwrapped(arguments[name])
            for name, parameter in parameters.items()
            if name in arguments and ("constexpr" in str(parameter.annotation) or is_constexpr(arguments[name]))
        }
        try:
            lengths = launch.sizes()
        except Exception:  # a faulty grid is for the launch itself to report
            lengths = ()
        flags = {name: value for name, value in constexprs.items() if isinstance(value, bool | str)}
        self.blocks.update(whole_numbers(getattr(value, "block_shape", None) for value in arguments.values()))
        self.blocks.update(whole_numbers(constexprs.values()))
        self.constants.update(whole_numbers(_constants(launch.function)))
        self.grids.update(whole_numbers(lengths))
        self.paths.add(f"{launch.function.__qualname__} {flags} {[length > 1 for length in lengths]}")
        try:
            yield
        finally:
            self.accesses += launch.accesses

    def workload(self, shapes: Iterable[tuple[int, ...]]) -> Workload:
        blocks, constants, grids = map(frozenset, (self.blocks, self.constants, self.grids))
        return Workload(blocks, constants, grids, frozenset(self.paths), self.accesses, sum(map(math.prod, shapes)))


def counting(tally: Tally) -> AbstractContextManager[object]:
    return observing(tally.around)


def whole_numbers(values: Iterable[object]) -> Iterator[int]:
    """Those above 1, from within tuples too."""
    for value in values:
        if isinstance(value, tuple | list):
            yield from whole_numbers(value)
        elif isinstance(value, int) and value > 1:
            yield value


def _constants(kernel: Any) -> Iterator[object]:
    """The literals and global constants of a kernel, and of its helpers."""
    for function in with_helpers(kernel):
        yield from function.__code__.co_consts
        yield from map(unwrapped, values_named_by(function))
