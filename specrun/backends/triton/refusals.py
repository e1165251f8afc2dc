"""What Triton refuses only as it hands a launch to the GPU, for targets that never get that far."""

import operator
from typing import Any

from triton.runtime import _allocation

from specrun.backends.triton.errors import as_compile_errors

MOST_PROGRAMS = 65535  # along the second and the third axis, on NVIDIA's GPUs


def has_allocator() -> bool:
    return not isinstance(_allocation._allocator.get(), _allocation.NullAllocator)


def check_scratch(kernel: Any) -> None:
    """A descriptor made in a kernel needs memory from the allocator."""
    if getattr(kernel.metadata, "global_scratch_size", 0) and not has_allocator():
        _allocation._allocator.get()(1, 1, None)  # raises in Triton's own words


def checked_grid(grid: Any, *, limited: bool = True) -> tuple[int, ...]:
    with as_compile_errors():
        if not hasattr(grid, "__len__") or not all(hasattr(size, "__index__") for size in grid):
            raise TypeError(f"a grid is a tuple of integers; a GPU refuses {grid!r}")
        sizes = tuple(map(operator.index, grid))
        if limited and all(sizes) and max(sizes[1:], default=0) > MOST_PROGRAMS:
            raise RuntimeError(f"a GPU refuses the grid {sizes}: only its first size may exceed {MOST_PROGRAMS}")
    return sizes
