"""Runs an autotuned kernel cold, or under one of its configs alone.

Nothing is timed: the first usable config wins the cold call, so that a run can be repeated, and the runner
then tries every config anyway.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import InterpreterError, OutOfResources, PTXASError

from specrun.backends.protocol import Launches
from specrun.backends.triton import errors
from specrun.backends.triton.state import borrow, first_meeting, state, wrap
from specrun.model.target import Mode

_UNUSABLE = (OutOfResources, CompileTimeAssertionFailure, PTXASError)


def install() -> None:
    wrap(Autotuner, "run", _run)
    wrap(Autotuner, "prune_configs", _prune)
    wrap(Autotuner, "_bench", _bench)


def labelled(tuner: Any, configs: Iterable[Any]) -> dict[str, Any]:
    """A prune hook may return copies or new configs, which have no number to tell them apart."""
    alike = defaultdict(list)
    for config in configs:
        alike[_label(tuner, config)].append(config)
    found = {}
    for label, group in alike.items():
        for number, config in enumerate(group, 1):
            found[label if len(group) == 1 else f"{label[:-1]} {_rest(config)}; variant {number})"] = config
    return found


def _rest(config: Any) -> str:
    hook = getattr(config.pre_hook, "__name__", config.pre_hook and type(config.pre_hook).__name__)
    return f"num_ctas={config.num_ctas} maxnreg={config.maxnreg} pre_hook={hook}"


def _label(tuner: Any, config: Any) -> str:
    settings = {**config.kwargs, "num_warps": config.num_warps, "num_stages": config.num_stages}
    text = " ".join(f"{name}={value}" for name, value in settings.items())
    number = next((number for number, each in enumerate(tuner.configs, 1) if each is config), None)
    return f"config {f'{number} ' if number else ''}of {tuner.base_fn.__name__} ({text})"


def _borrow(tuner: Any) -> None:
    if borrow(tuner):
        tuner.cache, tuner.cache_results, tuner.specrun_labels = {}, False, {}


def _run(original: Callable[..., Any], tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
    launches = state.launches
    _borrow(tuner)
    if launches and launches.pinned is None and first_meeting(state.met_in_run, tuner):
        tuner.cache.clear()
    if launches is None or launches.pinned is None or len(tuner.configs) == 1:  # Triton never prunes a lone config
        return original(tuner, *args, **kwargs)
    tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
    chosen = labelled(tuner, tuner.prune_configs(kwargs)).get(launches.pinned)
    if chosen is not None:
        configs, tuner.configs = tuner.configs, [chosen]
        try:
            return original(tuner, *args, **kwargs)
        except Exception as error:
            if not _is_unusable(error):  # it may suit one launch of a call and not the next
                raise
        finally:
            tuner.configs = configs
    return original(tuner, *args, **kwargs)


def _prune(original: Callable[..., Any], tuner: Any, *args: Any, **kwargs: Any) -> Any:
    _borrow(tuner)
    configs = list(original(tuner, *args, **kwargs))
    tuner.specrun_labels = {id(config): label for label, config in labelled(tuner, configs).items()}
    return configs


def _bench(original: Callable[..., Any], tuner: Any, /, *args: Any, config: Any, **kwargs: Any) -> list[float]:
    launches = state.launches
    _borrow(tuner)
    # An odd number of timing runs in all: an even number of in-place negations would leave no trace.
    repeats = 1 if first_meeting(state.met_in_run, tuner.nargs) else 2
    if not (launches and launches.timed):
        tuner.do_bench = lambda launch, quantiles: _launch_untimed(launch, repeats, launches)
    label = tuner.specrun_labels.get(id(config)) or _label(tuner, config)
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
