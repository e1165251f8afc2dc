"""Kernels under `torch.compile`, which really compiles in a case.

On a GPU it takes a kernel into its graph. Elsewhere it would trace Triton's own Python, so a launch is kept outside.
"""

import importlib
from collections.abc import Callable
from typing import Any

from specrun.backends.triton import hooks
from specrun.backends.triton.state import state
from specrun.backends.wrapping import hidden_from_dynamo
from specrun.model.signals import Unsupported

_NO_GRAPH = "without a GPU, torch.compile cannot take a Triton kernel into its graph unless an op wraps it"


def require_no_launch_in_a_full_graph(error: Exception) -> None:
    """On a GPU such a graph may well compile."""
    if type(error).__module__ == "torch._dynamo.exc" and _launch_outside_the_graph.__name__ in str(error):
        raise Unsupported(_NO_GRAPH) from error


def launcher(original: Callable[..., Any], kernel: Any, grid: Any) -> Any:
    return lambda *args, **kwargs: _launch_outside_the_graph(original, kernel, grid, args, kwargs)


def _launch_outside_the_graph(original: Callable[..., Any], kernel: Any, grid: Any, args: Any, kwargs: Any) -> Any:
    kinds = {type(each).__name__ for each in (*args, *kwargs.values())}
    if "FunctionalTensor" in kinds:
        raise Unsupported(_NO_GRAPH)
    if "FakeTensor" in kinds:  # a `triton_op` is its own fake, and is asked for its shapes alone
        _load("torch.export._trace")
        return None
    return original(kernel, grid)(*args, **kwargs)


# What `torch.compiler.disable` does, without the seconds that it takes to import dynamo.
vars(hidden_from_dynamo(_launch_outside_the_graph))["_torchdynamo_disable"] = True


def keep_ops_whole() -> bool:
    return True


def _load(module: str) -> None:
    """A slow one, which has rows among the hooks."""
    importlib.import_module(module)
    hooks.refresh()


def compile_with_inductor(original: Callable[..., Any], inductor: Any, /, *args: Any, **kwargs: Any) -> Any:
    _load("torch._inductor.runtime.triton_heuristics")
    if inductor.config.pop("triton.cudagraphs", False) and state.launches:  # their pool admits no guard zones
        state.launches.not_checked("the CUDA graphs of torch.compile, which are switched off", code="cuda-graph")
    return original(inductor, *args, **kwargs)


def run_by_inductor(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Inductor has a launcher, an autotuner and an allocator of its own."""
    if state.launches:
        state.launches.count += 1
        state.launches.not_checked(
            "kernels that Inductor launches: no trace, no guard zones, and one config each", code="inductor"
        )
    return original(*args, **kwargs)
