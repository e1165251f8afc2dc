"""What `warmup` returns where nothing was compiled."""

from collections.abc import Callable
from typing import Any, NoReturn

from specrun.model.signals import Unsupported


class Handle:
    """It launches as a `CompiledKernel` does, with every argument by position."""

    def __init__(self, function: Any, kwargs: dict[str, Any]) -> None:
        self._function = function
        self._options = {name: value for name, value in kwargs.items() if name not in function.arg_names}

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        return lambda *args, stream=None: self._function[grid](*args, **self._options)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        raise Unsupported(f"the interpreter has no compiled kernel, and so no `{name}` of one")
