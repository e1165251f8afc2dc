"""Notes what launches would compile without compiling it, and then has it compiled on all cores.

Triton's cache is the only thing that is shared. Whoever needs a kernel asks for it as ever, and finds it there, waits
for the fork that has it in hand, or compiles it.
"""

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from triton import knobs
from triton._C.libtriton import get_cache_invalidating_env_vars
from triton.compiler import compiler
from triton.runtime.cache import get_cache_manager

from specrun.backends import crews
from specrun.backends.locks import exclusively, if_first, is_held
from specrun.backends.protocol import Depth, Launches
from specrun.backends.triton import launchers, offline
from specrun.backends.triton.state import in_the_compiler, state
from specrun.model.checks import Level

FEWEST_FOR_A_CREW = 3  # kernels; fewer do not repay the forks


@dataclass
class Order:
    """One kernel to compile."""

    lock: str
    source: Any
    target: Any
    backend: Any
    options: Any
    programs: int = 1

    @property
    def claim(self) -> str:
        """A lock that is held for as long as a crew has this order on its list."""
        return f"claim {self.lock}"

    @cached_property
    def hash(self) -> str:
        """As `triton.compile` finds it."""
        options = self.backend.parse_options(dict(vars(self.options)))
        key = compiler.get_cache_key(self.source, self.backend, options, get_cache_invalidating_env_vars())
        return hashlib.sha256(key.encode()).hexdigest()

    def is_cached(self) -> bool:
        return bool(get_cache_manager(self.hash).get_group(f"{self.source.name[:150]}.json"))

    @cached_property
    def kernel(self) -> Any:
        with in_the_compiler():
            return compiler.compile(self.source, target=self.target, options=vars(self.options))


class Book:
    def __init__(self, launches: Launches) -> None:
        self._launches = launches
        self._orders: dict[str, Order] = {}
        self._programs = 1

    @contextmanager
    def open(self) -> Iterator[None]:
        """Meanwhile a launch only leaves its order here."""
        before, state.book = state.book, self
        try:
            yield
        finally:
            state.book = before

    def take(self, run: Callable[..., Any], function: Any, args: Any, grid: Any, kwargs: dict[str, Any]) -> None:
        """`run` is Triton's own, which binds the arguments and then comes to `note`."""
        self._programs = 1
        with suppress(Exception):  # a faulty grid is for the launch itself to report
            named = dict(zip(function.arg_names, args, strict=False)) | kwargs
            self._programs = int(math.prod(grid(named) if callable(grid) else grid))
        run(function, *args, grid=grid, warmup=True, **kwargs)

    def note(
        self, function: Any, key: str, signature: Any, device: Any, constexprs: Any, options: Any, attrs: Any, *_: Any
    ) -> None:
        _, _, target, backend, _ = function.device_caches[device]
        source = function.ASTSource(function, signature, constexprs, attrs)
        lock = lock_of(function, key)
        order = self._orders.setdefault(lock, Order(lock, source, target, backend, options))
        order.programs = max(order.programs, self._programs)

    def hand_out(self) -> crews.Crew | None:
        """None if that is not worth it, or not possible."""
        orders = [order for order in self._orders.values() if not self._is_in_other_hands(order)]
        if len(orders) < FEWEST_FOR_A_CREW or knobs.compilation.always_compile:
            return None
        uncompiled = [order for order in orders if not order.is_cached()]
        untraced = [order for order in orders if self._lacks_twin(order, order in uncompiled)]
        if max(len(uncompiled), len(untraced)) < FEWEST_FOR_A_CREW:
            return None
        tasks = [partial(self._compile, order, if_first) for order in uncompiled]
        tasks += [partial(self._assemble_twin, order) for order in _as_the_reruns_need_them(untraced)]
        return crews.start([partial(self._in_a_fork, task) for task in tasks], self._launches.lock_file)

    def fulfil(self) -> None:
        """Returns once everything is compiled."""
        with suppress(Exception), ExitStack() as claims:  # the process that needs a kernel will meet the same error
            if crew := self.hand_out():
                for order in self._orders.values():
                    claims.enter_context(if_first(self._launches.lock_file, order.claim))
                crew.wait()
                return
        for order in self._orders.values():
            with suppress(Exception), self._launches.compiling():
                self._compile(order, exclusively)
                self._assemble_twin(order)

    def _is_in_other_hands(self, order: Order) -> bool:
        """A process with an open GPU is slow to fork, and a second crew would only wait for the first."""
        return is_held(self._launches.lock_file, order.claim)

    def _in_a_fork(self, task: Callable[[], None]) -> bool:
        offline.compile_for(self._launches.target)  # a kernel may ask the driver for its target
        before = self._launches.cache_misses
        task()
        return self._launches.cache_misses > before

    def _compile(self, order: Order, locked: Callable[..., Any]) -> None:
        with locked(self._launches.lock_file, order.lock) as is_ours:
            if not is_ours and locked is if_first:
                return
            kernel = order.kernel
        if self._launches.depth is Depth.COMPILE_AHEAD:
            with suppress(Exception):  # no C compiler or no driver here: the process that needs it will say so
                launchers.build_ahead(kernel, self._launches)

    def _lacks_twin(self, order: Order, is_new: bool) -> bool:
        from specrun.backends.triton.trace.twins import is_assembled

        if not self._may_be_traced(order):
            return False
        return is_new or (self._surely_traced(order) and not is_assembled(order.hash))

    def _assemble_twin(self, order: Order) -> None:
        from specrun.backends.triton.trace.twins import Twin, is_assembled

        if not self._may_be_traced(order):
            return
        with exclusively(self._launches.lock_file, order.lock):  # another fork may still be compiling it
            twin = Twin(order.kernel)
        if not is_assembled(order.kernel.hash) and (self._surely_traced(order) or twin.may_conflict(order.programs)):
            twin.binary(self._launches)

    def _may_be_traced(self, order: Order) -> bool:
        from specrun.backends.triton.trace import records

        runs = self._launches.depth in (Depth.RUN, Depth.COMPILE_AHEAD)
        return runs and order.target.backend == "cuda" and records.is_wanted(self._launches)

    def _surely_traced(self, order: Order) -> bool:
        """As far as can be told without its PTX."""
        return self._launches.level is Level.THOROUGH or order.programs > 1


def lock_of(function: Any, key: str) -> str:
    return f"{function.__module__}{function.cache_key}{key}"


def _as_the_reruns_need_them(orders: list[Order]) -> list[Order]:
    """The first config of every kernel, then the second of every kernel."""
    seen, turns = Counter[str](), {}
    for order in orders:
        seen[order.source.name] += 1
        turns[order.lock] = seen[order.source.name]
    return sorted(orders, key=lambda order: turns[order.lock])
