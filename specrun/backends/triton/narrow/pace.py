"""Skips a bfloat16 or float8 case that is too large to interpret in time: such cases tend to have a GPU's sizes."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from specrun.backends.compiler_rounding import by_the_compiler
from specrun.model.signals import Unsupported

USABLE_SHARE = 0.8  # of the timeout; the reference needs some too
TELLING_SHARE = 0.02  # a launch that has run for so long shows its pace


@dataclass
class _Pace:
    timeout: float = math.inf
    case_began: float = 0.0
    launch_began: float = 0.0
    is_narrow: bool = False


_pace = _Pace()


def begin_case(timeout: float) -> None:
    _pace.timeout, _pace.is_narrow = timeout, False
    if not by_the_compiler.is_left_out:  # a second examination shares the first one's time
        _pace.case_began = time.monotonic()


def end_case() -> None:
    _pace.timeout = math.inf


def begin_launch(arguments: Iterable[Any]) -> None:
    _pace.launch_began = time.monotonic()
    dtypes = (str(getattr(getattr(each, "base", each), "dtype", "")) for each in arguments)  # a descriptor has a base
    _pace.is_narrow |= any(dtype.startswith(("torch.bfloat16", "torch.float8")) for dtype in dtypes)


def begin_program(original: Callable[..., None], builder: Any, x: int, y: int, z: int) -> None:
    original(builder, x, y, z)
    if not _pace.is_narrow:
        return
    now, (_, height, depth) = time.monotonic(), builder.grid_dim
    done, spent, needed = (x * height + y) * depth + z, now - _pace.launch_began, now - _pace.case_began
    if done and spent > TELLING_SHARE * _pace.timeout:
        needed += spent / done * (math.prod(builder.grid_dim) - done)
    if needed > USABLE_SHARE * _pace.timeout:
        raise Unsupported("the interpreter would not finish within the entry's `timeout`; give it a smaller size too")
