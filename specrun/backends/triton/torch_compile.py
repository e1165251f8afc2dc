"""Kernels under `torch.compile`, which really compiles in a case.

On a GPU it takes a kernel into its graph. Elsewhere it would trace Triton's own Python, so a launch is kept outside.
"""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

from triton.runtime.jit import KernelInterface

from specrun.backends.triton.state import state, wrap
from specrun.model.signals import Unsupported
from specrun.model.target import Mode, Target

_NO_GRAPH = "without a GPU, torch.compile cannot take a Triton kernel into its graph unless an op wraps it"


def install(target: Target) -> None:
    torch: Any = sys.modules.get("torch")
    if not hasattr(torch, "compile"):  # torch is a stand-in
        return
    if target.mode is Mode.GPU:
        wrap(torch._TorchCompileInductorWrapper, "__call__", _compile_with_inductor)
        return
    wrap(KernelInterface, "__getitem__", _launcher)
    # What `torch.compiler.disable` does, without the seconds that it takes to import dynamo.
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.SKIP)
    frames.set_code_exec_strategy(_launch_outside_the_graph.__code__, skip)
    vars(_launch_outside_the_graph)["_torchdynamo_disable"] = True


def require_no_launch_in_a_full_graph(error: Exception) -> None:
    """On a GPU such a graph may well compile."""
    if type(error).__module__ == "torch._dynamo.exc" and _launch_outside_the_graph.__name__ in str(error):
        raise Unsupported(_NO_GRAPH) from error


def _launcher(original: Callable[..., Any], kernel: Any, grid: Any) -> Any:
    return lambda *args, **kwargs: _launch_outside_the_graph(original, kernel, grid, args, kwargs)


def _launch_outside_the_graph(original: Callable[..., Any], kernel: Any, grid: Any, args: Any, kwargs: Any) -> Any:
    kinds = {type(each).__name__ for each in (*args, *kwargs.values())}
    if "FunctionalTensor" in kinds:
        raise Unsupported(_NO_GRAPH)
    if "FakeTensor" in kinds:  # a `triton_op` is its own fake, and is asked for its shapes alone
        _keep_triton_ops_whole()
        return None
    return original(kernel, grid)(*args, **kwargs)


@cache
def _keep_triton_ops_whole() -> None:
    from torch.export import _trace

    wrap(_trace, "custom_triton_ops_decomposition_disabled", lambda original: True)


def _compile_with_inductor(original: Callable[..., Any], inductor: Any, /, *args: Any, **kwargs: Any) -> Any:
    _see_inductors_launches()
    if inductor.config.pop("triton.cudagraphs", False) and state.launches:  # their pool admits no guard zones
        state.launches.not_checked("the CUDA graphs of torch.compile, which are switched off")
    return original(inductor, *args, **kwargs)


@cache
def _see_inductors_launches() -> None:
    from torch._inductor.runtime.triton_heuristics import CachingAutotuner

    wrap(CachingAutotuner, "run", _launch_by_inductor)


def _launch_by_inductor(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Inductor has a launcher, an autotuner and an allocator of its own."""
    if state.launches:
        state.launches.count += 1
        state.launches.not_checked("kernels that Inductor launches: no trace, no guard zones, and one config each")
    return original(*args, **kwargs)
