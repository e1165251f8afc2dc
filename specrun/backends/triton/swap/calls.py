"""The two functions that instrumented text may call, for the compiler and for the interpreter.

`specrun_note(site, value)` records whether the value was true or false, in any lane, and gives it back.
`specrun_trips = specrun_trip(specrun_trips)` opens the body of a loop, and ends a kernel that loops too long.
"""

import traceback
import uuid
from functools import cache
from typing import Any

import numpy as np
import torch
import triton.language as tl
from triton.runtime import driver

from specrun.backends.kernel_code import unwrapped
from specrun.backends.triton.state import state
from specrun.backends.triton.swap.functions import Written
from specrun.model.outcome import Finding, Kind
from specrun.model.signals import Caught

MOST_SITES = 2**18
MOST_COMPILED_TRIPS = 2**20  # in all the loops of one call of a function
ENDLESS = "a loop does not end"
TRUE, FALSE, CONSTANT = range(3)  # what a site can see
_PER_SITE = 4

functions: dict[str, Written] = {}  # by text, all that this process has read
_seen: set[tuple[int, int]] = set()
_assumed: set[tuple[int, int]] = set()  # where no store can be compiled; they outlive the case, as its binary does


class Trips:
    """The interpreter counts those of a whole run."""

    allowed: float = float("inf")
    most = count = 0
    run: object = None


def start(*, on_gpu: bool) -> str:
    """Forgets what was seen. Returns a key for Triton's cache, since a binary holds the address of the flags."""
    _seen.clear()
    Trips.most = 0
    if not on_gpu:
        return ""
    _flags().zero_()
    return _this_process()


def seen(*, on_gpu: bool) -> set[tuple[int, int]]:
    """Each site with each of TRUE, FALSE and CONSTANT that it saw since `start`."""
    if not on_gpu:
        return set(_seen)
    return _assumed | {divmod(index, _PER_SITE) for index in _flags().cpu().nonzero().flatten().tolist()}


def is_assumed(site: int) -> bool:
    return (site, TRUE) in _assumed


@cache
def _flags() -> torch.Tensor:
    return torch.zeros(MOST_SITES * _PER_SITE, dtype=torch.int8, device=driver.active.get_active_torch_device())


@cache
def _this_process() -> str:
    return uuid.uuid4().hex


def interpreted_note(site: int, value: Any) -> Any:
    if isinstance(value, tl.tensor):
        truths = np.count_nonzero(value.handle.data)
        _seen.update([(site, TRUE)] if truths else [], [(site, FALSE)] if truths < value.handle.data.size else [])
    else:
        _seen.update([(site, TRUE if unwrapped(value) else FALSE), (site, CONSTANT)])
    return value


def interpreted_trip(_: object) -> None:
    if Trips.run is not state.launches:
        Trips.run, Trips.count = state.launches, 0
    Trips.count += state.launches is not None
    Trips.most = max(Trips.most, Trips.count)
    if Trips.count > Trips.allowed:
        raise Caught(Finding(Kind.DEADLINE, ENDLESS))


@tl.core.builtin  # type: ignore[untyped-decorator]
def _compiled_note(site: Any, value: Any, _semantic: Any = None, _generator: Any = None) -> Any:
    site, semantic = unwrapped(site), _semantic
    is_constant = not isinstance(value, tl.tensor)
    marks = [TRUE if unwrapped(value) else FALSE, CONSTANT] if is_constant else [TRUE, FALSE]
    if _generator.is_gluon or _is_in_a_combining_function():
        _assumed.update((site, mark) for mark in marks)
        return value
    address = semantic.scalar_constant(_flags().data_ptr() + site * _PER_SITE, tl.int64)
    flags = semantic.cast(address, tl.pointer_type(tl.int8))
    offsets = marks if is_constant else [tl.where(semantic.cast(value, tl.int1), TRUE, FALSE, _semantic=semantic)]
    for offset in offsets:
        pointers = tl.add(flags, offset, _semantic=semantic)
        tl.store(pointers, 1, _semantic=semantic)
    return value


def _is_in_a_combining_function() -> bool:
    """That of a reduction or a scan, which must have no effect on memory."""
    names = {frame.f_code.co_name for frame, _ in traceback.walk_stack(None)}
    return not names.isdisjoint(("make_combine_region", "map_elementwise"))


@tl.core.builtin  # type: ignore[untyped-decorator]
def _compiled_trip(trips: Any, _semantic: Any = None) -> Any:
    # `tl.device_assert` would be compiled only in a debug build.
    is_in_time = _semantic.less_than(trips, _semantic.to_tensor(MOST_COMPILED_TRIPS))
    _semantic.builder.create_assert(is_in_time.handle, ENDLESS)
    return _semantic.add(trips, _semantic.to_tensor(1), False)


COMPILED = {"specrun_note": _compiled_note, "specrun_trip": _compiled_trip}
