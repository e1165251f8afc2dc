"""Runs an autotuned kernel cold, or under one of its configs alone.

Nothing is timed: the first usable config wins the cold call, so that a run can be repeated, and the runner
then tries every config anyway.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import lru_cache
from typing import Any

from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime.errors import InterpreterError, OutOfResources, PTXASError

from specrun.backends import compile_workers
from specrun.backends.protocol import Depth, Launches
from specrun.backends.triton import errors, precompiling
from specrun.backends.triton.state import borrow, first_meeting, state
from specrun.model.change import Labels
from specrun.model.config_label import ConfigLabel
from specrun.model.target import Mode
from specrun.util.progress import doing

_UNUSABLE = (OutOfResources, CompileTimeAssertionFailure, PTXASError)


def labelled(tuner: Any, configs: Iterable[Any]) -> dict[str, Any]:
    """A prune hook may return copies or new configs, which have no number to tell them apart."""
    alike, numbers = defaultdict(list), _numbers(tuner)
    for config in configs:
        alike[_label(tuner, config, numbers)].append(config)
    found = {}
    for label, group in alike.items():
        for number, config in enumerate(group, 1):
            variant = f" {_rest(config)}; variant {number}" if len(group) > 1 else ""
            found[str(label._replace(settings=label.settings + variant))] = config
    return found


def _rest(config: Any) -> str:
    hook = getattr(config.pre_hook, "__name__", config.pre_hook and type(config.pre_hook).__name__)
    return f"num_ctas={config.num_ctas} maxnreg={config.maxnreg} pre_hook={hook}"


def _numbers(tuner: Any) -> dict[int, int]:
    """By id, the first place of each config in the tuner's list."""
    return {id(config): number for number, config in reversed(list(enumerate(tuner.configs, 1)))}


def _label(tuner: Any, config: Any, numbers: dict[int, int]) -> ConfigLabel:
    settings = {**config.kwargs, "num_warps": config.num_warps, "num_stages": config.num_stages}
    return ConfigLabel.of(tuner.base_fn.__name__, numbers.get(id(config)), settings)


def _numbered_like(pins: Labels, tuner: Any, configs: Iterable[Any]) -> list[Any]:
    """Labelling all configs for each pinned launch would take longer than the launch."""
    pinned, numbers = _numbers_in(pins), _numbers(tuner)
    return [config for config in configs if numbers.get(id(config)) in pinned]


@lru_cache(maxsize=1)
def _numbers_in(pins: Labels) -> set[int | None]:
    return {ConfigLabel.read(pin).number for pin in pins}


def _borrow(tuner: Any) -> None:
    if borrow(tuner):
        tuner.cache, tuner.cache_results, tuner.specrun_labels, tuner.specrun_pruned = {}, False, {}, []


def run(original: Callable[..., Any], tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
    launches = state.launches
    _borrow(tuner)
    if launches and not launches.pins and first_meeting(state.met_in_run, tuner):
        tuner.cache.clear()
    if launches is None or not launches.pins or len(tuner.configs) == 1:  # Triton never prunes a lone config
        return original(tuner, *args, **kwargs)
    tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
    pins = launches.pins
    configs = labelled(tuner, _numbered_like(pins, tuner, tuner.prune_configs(kwargs)))
    if label := next((pin for pin in pins if pin in configs), None):
        all_configs, tuner.configs = tuner.configs, [configs[label]]
        launches.pins_taken.add(label)
        launches.kernel_of[label] = tuner.base_fn.__name__
        try:
            with _answering_for_faults(label, launches) if len(pins) > 1 else nullcontext():
                return original(tuner, *args, **kwargs)
        except Exception as error:
            if not is_unusable(error):  # it may suit one launch of a call and not the next
                raise
        finally:
            tuner.configs = all_configs
    return original(tuner, *args, **kwargs)


@contextmanager
def _answering_for_faults(label: str, launches: Launches) -> Iterator[None]:
    """After a crash or a device fault there is no rerun that could tell which of several pinned configs it was."""
    _wait_for_gpu(launches)
    launches.announce(label)
    try:
        yield
        launches.active_config = label
        _wait_for_gpu(launches)
        launches.active_config = None
    finally:
        launches.announce("")


def prune(original: Callable[..., Any], tuner: Any, *args: Any, **kwargs: Any) -> Any:
    _borrow(tuner)
    configs = list(original(tuner, *args, **kwargs))
    tuner.specrun_pruned = configs
    return configs


def prune_for_jax(original: Callable[..., Any], tuner: Any, *args: Any) -> list[Any]:
    from specrun.backends.jax import triton_calls

    return triton_calls.choose_configs(labelled(tuner, original(tuner, *args)))


def bench(original: Callable[..., Any], tuner: Any, /, *args: Any, config: Any, **kwargs: Any) -> list[float]:
    launches = state.launches
    _borrow(tuner)
    # An odd number of timing runs in all: an even number of in-place negations would leave no trace.
    repeats = 1 if first_meeting(state.met_in_run, tuner.nargs) else 2
    if repeats == 1:
        tuner.specrun_labels = {id(each): label for label, each in labelled(tuner, tuner.specrun_pruned).items()}
    if launches and repeats == 1:
        _compile_all_configs(tuner, args, kwargs, launches)
    if not (launches and launches.timed):
        tuner.do_bench = lambda launch, quantiles: _launch_untimed(launch, repeats, launches)
    label = tuner.specrun_labels.get(id(config)) or str(_label(tuner, config, _numbers(tuner)))
    if launches:
        launches.active_config = label
        launches.announce(label)
    try:
        with doing(f"tuning {label}"):
            timings: list[float] = original(tuner, *args, config=config, **kwargs)
    except InterpreterError as error:
        if not is_unusable(error):
            raise
        timings = [math.inf] * 3
    if launches:
        launches.active_config = None
        launches.announce("")
        if math.isfinite(timings[0]) and label not in launches.configs:
            launches.configs.append(label)
            launches.kernel_of[label] = tuner.base_fn.__name__
    return timings


def _compile_all_configs(tuner: Any, args: Any, kwargs: dict[str, Any], launches: Launches) -> None:
    """On other cores, while this process tunes, and takes each config as it gets to it."""
    compiles = launches.depth in (Depth.RUN, Depth.COMPILE) and launches.target.mode is not Mode.INTERPRETER
    if not compiles or len(tuner.specrun_pruned) < precompiling.FEWEST_FOR_WORKERS or compile_workers.seats() < 2:
        return
    queue = precompiling.CompileQueue(launches)
    # Whatever goes wrong here goes wrong again in the tuning, which reports it.
    with launches.compiling(), suppress(Exception):
        for config in tuner.specrun_pruned:
            settings = kwargs | config.all_kwargs()
            if config.pre_hook:  # it may set a descriptor's block, which is part of the kernel's signature
                config.pre_hook(tuner.nargs | settings)
            with queue.open():
                tuner.fn.run(*args, **settings | {"warmup": True})
        queue.start_workers()


def _launch_untimed(launch: Callable[[], None], repeats: int, launches: Launches | None) -> list[float]:
    for _ in range(repeats):
        launch()
    _wait_for_gpu(launches)  # so that a fault is blamed on this config
    return [1.0] * 3


def _wait_for_gpu(launches: Launches | None) -> None:
    if launches and launches.target.mode is Mode.GPU:
        import torch

        if not torch.cuda.is_current_stream_capturing():
            torch.cuda.synchronize()


def is_unusable(error: BaseException) -> bool:
    """Whether a tuner passes over a config that raises this."""
    return isinstance(error, _UNUSABLE) or errors.is_interpreted_static_assert(error)
