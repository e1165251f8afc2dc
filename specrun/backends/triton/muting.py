"""Lets code run as usual, but for its kernels: each launch is shown to a listener, and then left out."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

from triton.compiler.compiler import CompiledKernel
from triton.runtime.jit import JITFunction

from specrun.backends.triton.extents import tensors_in

Listener = Callable[[list[Any]], None]  # it is given the launch's tensors


@contextmanager
def launches_left_out(listener: Listener) -> Iterator[None]:
    def without_launch(original: Callable[..., Any]) -> Callable[..., Any]:
        def run(function: Any, /, *args: Any, warmup: bool, **kwargs: Any) -> Any:
            if not warmup:
                listener(list(tensors_in((args, kwargs))))
            return original(function, *args, warmup=True, **kwargs)

        return run

    def launcher(kernel: Any, grid: Any) -> Callable[..., None]:
        return lambda *args, stream=None: listener(list(tensors_in(args)))

    interpreter = sys.modules.get("triton.runtime.interpreter")
    with ExitStack() as stack:
        for kind in (JITFunction, interpreter.InterpretedFunction) if interpreter else (JITFunction,):
            stack.enter_context(patch.object(kind, "run", without_launch(kind.run)))
        stack.enter_context(patch.object(CompiledKernel, "__getitem__", launcher))
        yield
