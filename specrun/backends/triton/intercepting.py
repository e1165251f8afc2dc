"""Shows each launch that a program makes to listeners, and leaves the launch itself as it is."""

import functools
import inspect
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from triton.compiler.compiler import CompiledKernel
from triton.runtime.autotuner import Autotuner, Heuristics
from triton.runtime.interpreter import InterpretedFunction
from triton.runtime.jit import JITFunction

from specrun.backends.triton.state import state
from specrun.backends.wrapping import hidden_from_dynamo, replaced


@dataclass(frozen=True)
class Intercepted:
    """One `kernel[grid](*args, **kwargs)`. An autotuner's timing runs are part of it, and no launches of their own."""

    kernel: Any  # with its decorators, or a handle that `warmup` gave
    grid: Any  # a tuple, or a function of the arguments
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def layers(self) -> list[Any]:
        """The kernel's decorators from the outermost on; the last is what `triton.jit` made."""
        layers = [self.kernel.src.fn if self.is_handle else self.kernel]
        while not inspect.isfunction(layers[-1].fn):
            layers.append(layers[-1].fn)
        return layers

    @property
    def is_handle(self) -> bool:
        return isinstance(self.kernel, CompiledKernel)

    @property
    def is_interpreted(self) -> bool:
        return isinstance(self.layers[-1], InterpretedFunction)

    @property
    def function(self) -> Any:
        """The kernel without its decorators."""
        return self.layers[-1].fn

    @property
    def arguments(self) -> dict[str, Any]:
        """By parameter, those that the caller gave: no defaults, and nothing that a decorator supplies."""
        names = self.layers[-1].arg_names
        given = dict(zip(names, self.args, strict=False)) | self.kwargs
        return {name: given[name] for name in names if name in given}

    @property
    def options(self) -> dict[str, Any]:
        """Such as `num_warps`."""
        names = self.layers[-1].arg_names
        return {name: value for name, value in self.kwargs.items() if name not in names}

    def sizes(self) -> tuple[int, ...]:
        """The grid as numbers; of a tuned kernel, under its first config. Raises what the user's functions raise."""
        if not callable(self.grid):
            return tuple(map(int, self.grid))
        named = self.arguments | self.options
        for layer in self.layers:
            if isinstance(layer, Autotuner):
                named |= layer.configs[0].all_kwargs()
            for name, heuristic in layer.values.items() if isinstance(layer, Heuristics) else ():
                named[name] = heuristic(named)
        parameters = inspect.signature(self.function).parameters.values()
        defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
        return tuple(map(int, self.grid(defaults | named)))


# It is entered before the launch and left after it, in the thread that launches. What the launch raises passes through.
Listener = Callable[[Intercepted], AbstractContextManager[object]]

_turn = threading.RLock()  # a listener may change what all threads share, so launches go one at a time
_is_inside = False


@contextmanager
def intercepting(listeners: Sequence[Listener]) -> Iterator[None]:
    with ExitStack() as undo:
        for owner in (Autotuner, Heuristics, JITFunction, InterpretedFunction):
            undo.enter_context(replaced(owner, "run", _seen_run(owner.run, listeners)))
        undo.enter_context(replaced(CompiledKernel, "__getitem__", _seen_handle(CompiledKernel.__getitem__, listeners)))
        yield


def _seen_run(original: Callable[..., Any], listeners: Sequence[Listener]) -> Callable[..., Any]:
    @functools.wraps(original)
    def run(kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if kwargs.get("warmup", True) or "grid" not in kwargs or not _is_tritons_alone(kernel):
            return original(kernel, *args, **kwargs)
        named = {name: value for name, value in kwargs.items() if name not in ("grid", "warmup")}
        with _announced(Intercepted(kernel, kwargs["grid"], args, named), listeners):
            return original(kernel, *args, **kwargs)

    return hidden_from_dynamo(run)


def _is_tritons_alone(kernel: Any) -> bool:
    """A library's own decorator may do anything with the arguments, so a launch is taken from beneath it."""
    while isinstance(kernel, Autotuner | Heuristics):
        kernel = kernel.fn
    return isinstance(kernel, JITFunction | InterpretedFunction)


def _seen_handle(original: Callable[..., Any], listeners: Sequence[Listener]) -> Callable[..., Any]:
    def launcher(handle: Any, grid: Any) -> Any:
        launch = original(handle, grid)

        def run(*args: Any, stream: Any = None) -> Any:
            with _announced(Intercepted(handle, grid, args, {}), listeners):
                return launch(*args, stream=stream)

        # One that was made from IR has no parameters to name.
        return hidden_from_dynamo(run) if hasattr(handle.src, "fn") else launch

    return hidden_from_dynamo(launcher)


@contextmanager
def _announced(launch: Intercepted, listeners: Sequence[Listener]) -> Iterator[None]:
    global _is_inside
    with _turn:
        was_inside, _is_inside = _is_inside, True
        try:
            with ExitStack() as stack:
                for listener in () if was_inside or state.in_case else listeners:  # a case has checks of its own
                    stack.enter_context(listener(launch))
                yield
        finally:
            _is_inside = was_inside
