"""Times one piece of work on the device, with a cold cache, and without the time that the host takes to launch it.

`triton.testing.do_bench` counts the host's time whenever that is longer than one clearing of the cache, as it is for
most backward passes. Here the device is kept busy with clearing until all of the work is queued.

Events see one stream. The streams that the work turns to through torch are joined to that one. If the device is still
busy after that, as with a stream of another library's, the time runs until the whole device is idle.
"""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol, Self

CLEARINGS = (2, 4, 8, 16, 64, 256)  # before each sample; the next is taken while the host is still too slow
FEWEST_SAMPLES, MOST_SAMPLES = 3, 20
ENOUGH_SECONDS = 0.25  # slow work gets fewer samples
LEFT_RUNNING = 25e-6  # seconds; waiting for an idle device takes a few microseconds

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
    def wait_for_device(self) -> None: ...
    def side_streams_joined(self, start: Any) -> AbstractContextManager[object]: ...


class Samples(NamedTuple):
    seconds: tuple[float, ...]
    includes_host: bool  # the work waits for the device, as `.item()` does, or events cannot see its end


def sample(prepare: Prepare, clock: Clock) -> Samples:
    for _ in range(2):  # to compile and to tune, and then to fill the allocator's pool
        prepare()()
    # A busy host may be late once, but not each time.
    is_left_running = all(_is_left_running(prepare(), clock) for _ in range(FEWEST_SAMPLES))
    seconds: list[float] = []
    step, started = len(CLEARINGS) if is_left_running else 0, time.monotonic()
    while len(seconds) < (MOST_SAMPLES if time.monotonic() - started < ENOUGH_SECONDS else FEWEST_SAMPLES):
        includes_host = step == len(CLEARINGS)
        if is_left_running:
            seconds.append(_until_idle(prepare(), clock))
            continue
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
    with clock.side_streams_joined(start):
        work()
    end = clock.mark()
    was_queued_ahead = not start.query()
    end.synchronize()
    return start.elapsed_time(end) / 1000, was_queued_ahead


def _is_left_running(work: Callable[[], object], clock: Clock) -> bool:
    clock.wait_for_device()
    _once(work, clock, clearings=0)
    after_work, when_idle = _wait(clock), _wait(clock)
    return after_work > LEFT_RUNNING + 2 * when_idle


def _wait(clock: Clock) -> float:
    """The seconds until the whole device is idle."""
    start = clock.mark()
    clock.wait_for_device()
    return _seconds_since(start, clock)


def _until_idle(work: Callable[[], object], clock: Clock) -> float:
    clock.clear_cache()
    clock.wait_for_device()
    start = clock.mark()
    work()
    clock.wait_for_device()
    return _seconds_since(start, clock)


def _seconds_since(start: Mark, clock: Clock) -> float:
    end = clock.mark()
    end.synchronize()
    return start.elapsed_time(end) / 1000
