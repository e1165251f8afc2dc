"""TileLang behind the backend protocol. Nothing here imports TileLang before a case asks for it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from specrun.backends.extras import import_extra
from specrun.backends.protocol import Backend, Launches, Parameter
from specrun.backends.tilelang import errors
from specrun.backends.tilelang.state import state
from specrun.compare.raises import Cause
from specrun.model.target import Target


class TileLangBackend(Backend):
    option_axes = ()  # `num_stages` is an ordinary parameter of a factory

    def begin_case(self, target: Target) -> dict[str, object]:
        tilelang = import_extra("tilelang", "tilelang")
        from specrun.backends.tilelang import compiling

        compiling.install()
        state.target = target
        return {"tilelang": tilelang, "T": tilelang.language}

    def end_case(self, module_name: str) -> None:
        state.target = None
        state.met_in_case.clear()

    def is_kernel(self, value: object) -> bool:
        from specrun.backends.tilelang import kernels

        return kernels.is_kernel(value)

    def parameters(self, kernel: Any) -> list[Parameter]:
        from specrun.backends.tilelang import kernels

        return kernels.parameters(kernel)

    def launch(
        self, kernel: Any, arguments: dict[str, Any], grid: Any, options: dict[str, Any], launches: Launches
    ) -> None:
        from specrun.backends.tilelang import kernels

        kernels.launch(kernel, arguments, options, launches)

    @contextmanager
    def watch(self, launches: Launches) -> Iterator[None]:
        state.launches = launches
        try:
            yield
        finally:
            state.launches = None

    def causes(self, error: BaseException) -> list[Cause]:
        return errors.causes(error)

    def is_compile_error(self, error: BaseException) -> bool:
        return errors.is_compile_error(error)

    def where(self, error: BaseException) -> tuple[str, int] | None:
        return errors.where(error)
