"""Shows the tensors of each launch to a listener, and can leave the launch out."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

from triton.compiler.compiler import CompiledKernel
from triton.runtime.jit import JITFunction

from specrun.backends.triton.extents import tensors_in
from specrun.backends.wrapping import hidden_from_dynamo, replaced

Listener = Callable[[list[Any]], AbstractContextManager[object]]  # it surrounds the launch


@contextmanager
def following(listener: Listener, *, leave_out: bool) -> Iterator[None]:
    def followed_run(original: Callable[..., Any]) -> Callable[..., Any]:
        def run(function: Any, /, *args: Any, warmup: bool, **kwargs: Any) -> Any:
            if warmup:
                return original(function, *args, warmup=True, **kwargs)
            with listener(list(tensors_in((args, kwargs)))):
                return original(function, *args, warmup=leave_out, **kwargs)

        return hidden_from_dynamo(run)

    def followed_handle(kernel: Any, grid: Any) -> Callable[..., Any]:
        def launch(*args: Any, stream: Any = None) -> Any:
            with listener(list(tensors_in(args))):
                return None if leave_out else launcher_of(kernel, grid)(*args, stream=stream)

        return hidden_from_dynamo(launch)

    interpreter, launcher_of = sys.modules.get("triton.runtime.interpreter"), CompiledKernel.__getitem__
    with ExitStack() as stack:
        for kind in (JITFunction, interpreter.InterpretedFunction) if interpreter else (JITFunction,):
            stack.enter_context(replaced(kind, "run", followed_run(kind.run)))
        stack.enter_context(replaced(CompiledKernel, "__getitem__", hidden_from_dynamo(followed_handle)))
        yield
