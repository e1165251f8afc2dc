"""Kernels that were made for the compiler, met in the interpreter: Gluon's, and any defined before a case began."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import triton.language as tl
from triton.runtime.interpreter import InterpretedFunction
from triton.runtime.jit import JITFunction

from specrun.backends.triton.state import state, wrap
from specrun.backends.wrapping import patch
from specrun.model.signals import Unsupported

_interpreted = lru_cache(maxsize=256)(InterpretedFunction)


def install() -> None:
    wrap(JITFunction, "run", _run)
    wrap(JITFunction, "__call__", lambda _, function, /, *args, **kwargs: _interpreted(function.fn)(*args, **kwargs))
    patch(JITFunction, "__get__", _as_method)


def _as_method(function: Any, owner: object, _: object = None) -> Any:
    """For `block.sum()`."""
    return partial(function, owner) if isinstance(owner, tl.tensor) else function


def _run(original: Callable[..., Any], function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if function.is_gluon():
        if state.launches:
            state.launches.count += 1  # so that the compiler still has its say
        raise Unsupported("the interpreter cannot run Gluon")
    interpreted = InterpretedFunction(function.fn, debug=function.debug)
    interpreted.pre_run_hooks = function.pre_run_hooks
    return interpreted.run(*args, **kwargs)
