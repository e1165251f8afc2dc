"""What timing needs of Triton: its cache flush, its device's events, and the choices of its autotuners."""

from functools import cache
from typing import Any

from triton.runtime import driver
from triton.runtime.autotuner import Autotuner

from specrun.backends.triton.autotune import labelled
from specrun.backends.triton.state import state


class GpuClock:
    """The parts that `triton.testing.do_bench` is made of."""

    def clear_cache(self) -> None:
        driver.active.clear_cache(_larger_than_the_cache())

    def mark(self) -> Any:
        event = driver.active.get_device_interface().Event(enable_timing=True)
        event.record()
        return event


@cache
def _larger_than_the_cache() -> Any:
    return driver.active.get_empty_cache_for_benchmark()


def chosen_configs() -> list[str]:
    """Of each autotuner that had a choice in this run, the label of its latest."""
    tuners = [each for each in state.met_in_run.values() if isinstance(each, Autotuner) and each.cache]
    return [label for tuner in tuners for label in labelled(tuner, [tuner.best_config])]
