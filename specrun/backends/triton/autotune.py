"""Runs an autotuned kernel cold, or under one of its configs alone.

Nothing is timed: the first usable config wins the cold call, so that a run can be repeated, and the runner
then tries every config anyway.
"""

import math
from collections.abc import Callable
from typing import Any

from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import InterpreterError, OutOfResources, PTXASError

from specrun.backends.protocol import Launches
from specrun.backends.triton import errors
from specrun.backends.triton.state import first_meeting, state, wrap
from specrun.model.target import Mode

_UNUSABLE = (OutOfResources, CompileTimeAssertionFailure, PTXASError)


def install() -> None:
    wrap(Autotuner, "run", _run)
    wrap(Autotuner, "_bench", _bench)


def config_label(tuner: Any, config: Any) -> str:
    settings = {**config.kwargs, "num_warps": config.num_warps, "num_stages": config.num_stages}
    text = " ".join(f"{name}={value}" for name, value in settings.items())
    number = next((number for number, each in enumerate(tuner.configs, 1) if each is config), None)
    return f"config {f'{number} ' if number else ''}of {tuner.base_fn.__name__} ({text})"


def _run(original: Callable[..., Any], tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
    launches = state.launches
    tuner.cache_results = False
    if launches and launches.pinned is None and first_meeting(state.met_in_run, tuner):
        tuner.cache.clear()
    if launches is None or launches.pinned is None:
        return original(tuner, *args, **kwargs)
    tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
    chosen = [config for config in tuner.prune_configs(kwargs) if config_label(tuner, config) == launches.pinned]
    if chosen:
        configs, tuner.configs = tuner.configs, chosen[:1]
        try:
            return original(tuner, *args, **kwargs)
        except Exception as error:
            if not _is_unusable(error):  # it may suit one launch of a call and not the next
                raise
        finally:
            tuner.configs = configs
    return original(tuner, *args, **kwargs)


def _bench(original: Callable[..., Any], tuner: Any, /, *args: Any, config: Any, **kwargs: Any) -> list[float]:
    launches = state.launches
    # An odd number of timing runs in all: an even number of in-place negations would leave no trace.
    repeats = 1 if first_meeting(state.met_in_run, tuner.nargs) else 2
    tuner.do_bench = lambda launch, quantiles: _launch_untimed(launch, repeats, launches)
    label = config_label(tuner, config)
    if launches:
        launches.active_config = label
        launches.announce(label)
    try:
        timings: list[float] = original(tuner, *args, config=config, **kwargs)
    except InterpreterError as error:
        if not _is_unusable(error):
            raise
        timings = [math.inf] * 3
    if launches:
        launches.active_config = None
        launches.announce("")
        if math.isfinite(timings[0]) and label not in launches.configs:
            launches.configs.append(label)
    return timings


def _launch_untimed(launch: Callable[[], None], repeats: int, launches: Launches | None) -> list[float]:
    for _ in range(repeats):
        launch()
    if launches and launches.target.mode is Mode.GPU:
        import torch

        torch.cuda.synchronize()  # so that a fault is blamed on this config
    return [1.0] * 3


def _is_unusable(error: Exception) -> bool:
    return isinstance(error, _UNUSABLE) or errors.is_interpreted_static_assert(error)
