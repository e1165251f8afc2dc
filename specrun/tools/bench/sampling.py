"""Times one piece of work on the device, with a cold cache, and without the time that the host takes to launch it.

`triton.testing.do_bench` counts the host's time whenever that is longer than one clearing of the cache, as it is for
most backward passes. Here the device is kept busy with clearing until all of the work is queued.
"""

import time
from collections.abc import Callable
from typing import NamedTuple, Protocol, Self

CLEARINGS = (2, 4, 8, 16, 64, 256)  # before each sample; the next is taken while the host is still too slow
FEWEST_SAMPLES, MOST_SAMPLES = 3, 20
ENOUGH_SECONDS = 0.25  # slow work gets fewer samples

# Puts the tensors back as they were, and gives the work to be timed.
Prepare = Callable[[], Callable[[], object]]


class Mark(Protocol):
    """A place in the device's queue, as `torch.cuda.Event` is."""

    def query(self) -> bool: ...
    def synchronize(self) -> None: ...
    def elapsed_time(self, end: Self, /) -> float: ...  # in milliseconds


class Clock(Protocol):
    def clear_cache(self) -> None: ...
    def mark(self) -> Mark: ...


class Samples(NamedTuple):
    seconds: tuple[float, ...]
    includes_host: bool  # the work waits for the device, as `.item()` does, so it cannot be queued ahead


def sample(prepare: Prepare, clock: Clock) -> Samples:
    for _ in range(2):  # to compile and to tune, and then to fill the allocator's pool
        prepare()()
    clock.mark().synchronize()
    seconds: list[float] = []
    step, started = 0, time.monotonic()
    while len(seconds) < (MOST_SAMPLES if time.monotonic() - started < ENOUGH_SECONDS else FEWEST_SAMPLES):
        includes_host = step == len(CLEARINGS)
        taken, was_queued_ahead = _once(prepare(), clock, 1 if includes_host else CLEARINGS[step])
        if was_queued_ahead or includes_host:
            seconds.append(taken)
        else:
            step += 1
    return Samples(tuple(seconds), includes_host=step == len(CLEARINGS))


def _once(work: Callable[[], object], clock: Clock, clearings: int) -> tuple[float, bool]:
    for _ in range(clearings):
        clock.clear_cache()
    start = clock.mark()
    work()
    end = clock.mark()
    was_queued_ahead = not start.query()
    end.synchronize()
    return start.elapsed_time(end) / 1000, was_queued_ahead
