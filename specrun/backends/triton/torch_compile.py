"""Kernels under `torch.compile`, which really compiles in a case.

On a GPU it takes a kernel into its graph. Elsewhere it would trace Triton's own Python, so a launch is kept outside.
"""

import importlib
from collections.abc import Callable
from typing import Any

from specrun.backends.launch import unobserved
from specrun.backends.triton import hooks, inductor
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


def compile_with_inductor(original: Callable[..., Any], compiler: Any, /, *args: Any, **kwargs: Any) -> Any:
    _load("torch._inductor.runtime.triton_heuristics")
    if compiler.config.pop("triton.cudagraphs", False) and state.launches:  # their pool admits no guard zones
        state.launches.not_checked("the CUDA graphs of torch.compile, which are switched off", code="cuda-graph")
    return original(compiler, *args, **kwargs)


def run_by_inductor(original: Callable[..., Any], tuner: Any, /, *args: Any, stream: Any, **kwargs: Any) -> Any:
    """Through Triton's launcher, where it is traced. Its config is the first, as timing would choose by chance."""
    if not state.launches or not inductor.is_the_programs(tuner, kwargs):
        return original(tuner, *args, stream=stream, **kwargs)
    launch = next(inductor.launches_of(tuner, args))
    if launch.out_of_reach:
        state.launches.count += 1
        state.launches.not_checked(f"the trace of a launch: {launch.out_of_reach}", code="inductor")
        return original(tuner, *args, stream=stream, **kwargs)
    if tuner.custom_kernel and tuner.launchers[1:]:
        text = f"under torch.compile, all autotune configs of {launch.function.__name__} but the first"
        state.launches.not_checked(text, code="inductor")
    # Inductor allocates and moves data where no check can follow, so none may reason from these launches.
    with unobserved():
        return inductor.make(launch, stream)
