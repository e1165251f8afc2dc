"""JAX behind the backend protocol. Nothing here imports JAX before a case asks for it."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

from specrun.backends.extras import require_extra
from specrun.backends.jax import library, needs
from specrun.backends.protocol import Backend, Depth, Launches, Parameter
from specrun.backends.registry import backend_named
from specrun.compare.raises import Cause
from specrun.model.case import Case
from specrun.model.notes import COMPILE
from specrun.model.signals import Unsupported
from specrun.model.target import Mode, Target


class JaxBackend(Backend):
    """The kernels are Triton's, so its backend finds them, binds them and reads their errors."""

    compiles_ahead = False  # jax-triton keeps nothing on disk

    def __init__(self) -> None:
        self._triton = backend_named("triton")
        self._case = ExitStack()
        self._needs_jax = True

    def before_case(self, case: Case, target: Target) -> None:
        require_extra("jax", "jax")
        has_jax_triton = library.has_jax_triton()
        # With no GPU, Triton's compiler still has its say on a kernel.
        if not has_jax_triton and (case.call or target.mode is Mode.GPU) and needs.surely_uses_jax_triton(case):
            raise Unsupported(str(library.why_no_jax_triton()))
        may_launch = has_jax_triton and target.mode is not Mode.INTERPRETER
        self._needs_jax = may_launch or not needs.is_only_a_kernel(case)

    def begin_case(self, target: Target) -> dict[str, object]:
        if not self._needs_jax:
            return self._triton.begin_case(target)
        jax = self._case.enter_context(library.entered(target))
        self._triton.begin_case(target)
        return {"jax": jax, "jnp": jax.numpy}

    def end_case(self, module_name: str) -> None:
        self._triton.end_case(module_name)
        self._case.close()
        self._needs_jax = True

    def is_kernel(self, value: object) -> bool:
        return self._triton.is_kernel(value)

    def parameters(self, kernel: Any) -> list[Parameter]:
        return self._triton.parameters(kernel)

    def launch(
        self, kernel: Any, arguments: dict[str, Any], grid: Any, options: dict[str, Any], launches: Launches
    ) -> None:
        if launches.target.mode is Mode.INTERPRETER:
            launches.count += 1  # so that the compiler still has its say
            raise Unsupported("JAX launches Triton kernels only on a GPU")
        reason = library.why_no_triton_calls(launches.target)
        if launches.depth is Depth.TYPE_CHECK or (reason and launches.compile_only):
            launches.not_checked(
                "that jax-triton accepts the kernel: Triton alone compiled it", code="no-compiler", check=COMPILE
            )
            with self._triton.watch(launches):
                return self._triton.launch(kernel, arguments, grid, options, launches)
        if reason:
            raise Unsupported(reason)
        from specrun.backends.jax.kernels import launch

        return launch(kernel, arguments, grid, options, launches)

    def call(self, function: Callable[[Mapping[str, Any]], Any], values: dict[str, Any], launches: Launches) -> Any:
        from specrun.backends.jax.calls import call

        return call(function, values, launches)

    def causes(self, error: BaseException) -> list[Cause]:
        return self._triton.causes(error)

    def is_compile_error(self, error: BaseException) -> bool:
        return self._triton.is_compile_error(error)

    def where(self, error: BaseException) -> tuple[str, int] | None:
        return self._triton.where(error)
