"""One launch of a kernel, and the one way to observe launches.

A backend with `Ability.SHOWS_LAUNCHES` makes each launch within `shown`. Whoever wants to know of launches, or to leave
them out, passes an `Observer` to `observing`. Only plain attributes of a kernel are read, so that no library is loaded.
"""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from specrun.model.signals import own_work
from specrun.tensors import nested


@dataclass
class Launch:
    """One `kernel[grid](*args, **kwargs)`."""

    kernel: Any  # with the decorators that have yet to act on this launch, or a compiled kernel that `warmup` gave
    grid: Any  # a tuple, or a function of the arguments
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    config: Any = None  # for a kernel with a tuner; None stands for the tuner's latest choice
    is_interpreted: bool = False
    is_inductors: bool = False  # made under `torch.compile`, of a user's kernel or a generated one
    out_of_reach: str = ""  # why its arguments are not known; then `kernel` is only a function with its name and file

    left_out: bool = False  # an observer sets it, and the backend then compiles the kernel and does not run it
    accesses: int = 0  # the loads, stores and atomics that an interpreter has carried out

    @property
    def is_handle(self) -> bool:
        return hasattr(self.kernel, "asm")

    @property
    def layers(self) -> list[Any]:
        """The kernel's decorators from the outermost on; the last is what `triton.jit` made."""
        layers = [self.kernel.src.fn if self.is_handle else self.kernel]
        while not inspect.isfunction(layers[-1].fn):
            layers.append(layers[-1].fn)
        return layers

    @property
    def tuner(self) -> Any:
        return next((layer for layer in self.layers if hasattr(layer, "configs")), None)

    @property
    def function(self) -> Any:
        """The kernel without its decorators."""
        return self.layers[-1].fn

    @property
    def arguments(self) -> dict[str, Any]:
        """By parameter, those that the caller gave: no defaults, and nothing that a decorator supplies."""
        names = self.layers[-1].arg_names
        if self.is_handle:  # which takes one value for each parameter
            return dict(zip(names, self.args, strict=False))
        return by_parameter(names, self.function, self.args, self.kwargs)

    @property
    def options(self) -> dict[str, Any]:
        """Such as `num_warps`."""
        names = self.layers[-1].arg_names
        return {name: value for name, value in self.kwargs.items() if name not in names}

    @property
    def tensors(self) -> list[Any]:
        return nested.tensors_in((self.args, self.kwargs))

    def supplied(self, *, with_hooks: bool = False) -> dict[str, Any]:
        """The arguments and options, with what the decorators add. Raises what the user's functions raise.

        A config's hook may clear an output or shape a descriptor, so it is called only for a launch that is then made.
        """
        named = dict(self.kwargs)
        positional = dict(zip(self.layers[-1].arg_names, self.args, strict=False))  # as Triton shows them `*args`
        for layer in self.layers[:-1]:
            if hasattr(layer, "configs"):
                chosen = self.config if layer is self.tuner else None
                config = chosen or getattr(layer, "best_config", layer.configs[0])
                named |= config.all_kwargs()
                if with_hooks and config.pre_hook:
                    config.pre_hook(positional | named)
            for name, heuristic in getattr(layer, "values", {}).items():
                named[name] = heuristic(positional | named)
        return self.arguments | named

    def with_defaults(self, named: dict[str, Any]) -> dict[str, Any]:
        parameters = inspect.signature(self.function).parameters.values()
        return {each.name: each.default for each in parameters if each.default is not each.empty} | named

    def sizes(self) -> tuple[int, ...]:
        """The grid as numbers. Raises what the user's functions raise."""
        return tuple(map(int, self.grid(self.with_defaults(self.supplied())) if callable(self.grid) else self.grid))


def by_parameter(names: Sequence[str], function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """`names` are those of the function's parameters. One with a star gets a tuple, as it does in the kernel."""
    code = function.__code__
    if code.co_flags & inspect.CO_VARARGS:
        args = [*args[: code.co_argcount], tuple(args[code.co_argcount :])] if args[code.co_argcount :] else args
    given = dict(zip(names, args, strict=False)) | kwargs
    return {name: given[name] for name in names if name in given}


# It is called before the launch, in the thread that launches. If it returns a context manager, that surrounds the
# launch, and what the launch raises passes through it.
Observer = Callable[[Launch], AbstractContextManager[object] | None]

_observers: list[Observer] = []  # global, because backward passes run in other threads


@contextmanager
def observing(observer: Observer) -> Iterator[None]:
    """Within a case. It sees each launch that reaches the device or the interpreter, those of a tuning too."""
    _observers.append(observer)
    try:
        yield
    finally:
        _observers.remove(observer)


@contextmanager
def unobserved() -> Iterator[None]:
    """For specrun's own launches."""
    before, _observers[:] = list(_observers), []
    try:
        yield
    finally:
        _observers[:] = before


@contextmanager
def shown(launch: Launch, observers: Sequence[Observer] = _observers) -> Iterator[None]:
    """Surrounds the launch with its observers, the earliest outermost."""
    with ExitStack() as stack:
        with own_work():
            for observer in tuple(observers):
                if (around := observer(launch)) is not None:
                    stack.enter_context(around)
        yield
        with own_work():
            stack.close()
