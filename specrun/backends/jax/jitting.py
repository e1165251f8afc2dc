"""Takes a function through `jax.jit` in its stages, and as far as the target allows."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax

from specrun.backends.jax.library import why_no_jax_triton
from specrun.backends.protocol import Launches
from specrun.backends.triton.errors import mark_as_compile_error
from specrun.model.notes import COMPILE
from specrun.model.signals import Unsupported
from specrun.model.target import Mode
from specrun.util.tracebacks import chain

_NEEDS_A_GPU = re.compile(
    r"not found for platform cpu|supported on CPU backend|No FFI handler registered|Unknown backend|No GPU devices"
)
_HAS_NO_RULE = re.compile(r"not found for platform (cuda|rocm)")
_FLOAT32_PRODUCT = re.compile(r"stablehlo\.(?:dot_general|convolution)(?!.*HIGHEST).*xf32>")


def run_jitted(function: Callable[..., Any], arguments: list[Any], launches: Launches, *, dry: bool = False) -> Any:
    """Where nothing is run, or if `dry`, it returns the forms of the results."""
    launches.count += 1
    started = time.perf_counter()
    with _skipped_for_want_of_a_gpu(launches):
        try:
            lowered = _lower(_trace(function, arguments), launches)
            _record(lowered.as_text(), launches)
            if launches.compile_only:
                launches.not_checked(
                    "that XLA compiles the program: it was only lowered to StableHLO", code="no-compiler", check=COMPILE
                )
            if launches.compile_only or dry:
                return lowered.out_info
            compiled = lowered.compile()
        finally:
            launches.compile_seconds += time.perf_counter() - started
        results = jax.block_until_ready(compiled(*arguments))
    jax.effects_barrier()  # so that what it prints is this run's
    return results


def _trace(function: Callable[..., Any], arguments: list[Any]) -> Any:
    try:
        return jax.jit(function).trace(*arguments)
    except Exception as error:
        mark_as_compile_error(error)
        raise


def _lower(traced: Any, launches: Launches) -> Any:
    platforms = ("rocm" if launches.target.kind == "hip" else "cuda",) if launches.compile_only else None
    try:
        if why_no_jax_triton() is None:
            from specrun.backends.jax import triton_calls

            return triton_calls.lower(lambda: traced.lower(lowering_platforms=platforms), launches)
        return traced.lower(lowering_platforms=platforms)
    except Exception as error:
        for each in chain(error):
            if type(each).__name__ == "JaxStackTraceBeforeTransformation":
                each.args = ()  # it repeats the error with the source that it quotes, which `match` must not see
        if _HAS_NO_RULE.search(str(error)):
            mark_as_compile_error(error)
        raise


def _record(program: str, launches: Launches) -> None:
    launches.keep_generated(program, ".mlir")
    launches.uses_tf32 |= launches.target.mode is not Mode.INTERPRETER and bool(_FLOAT32_PRODUCT.search(program))


@contextmanager
def _skipped_for_want_of_a_gpu(launches: Launches) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if launches.target.mode is Mode.GPU or not _NEEDS_A_GPU.search(str(error)):
            raise
        raise Unsupported(f"JAX can run this only on a GPU ({str(error).splitlines()[0]})") from error
