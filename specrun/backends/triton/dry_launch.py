"""The GPU's part in a launch, for targets that never get that far: what it refuses, and a compiled kernel's handle."""

import operator
from collections.abc import Callable
from typing import Any, NoReturn

from triton.runtime import _allocation
from triton.runtime.errors import OutOfResources

from specrun.backends.protocol import Launches
from specrun.backends.triton import binaries, devices
from specrun.backends.triton.errors import as_compile_errors
from specrun.model.notes import COMPILE
from specrun.model.signals import Unsupported

MOST_PROGRAMS = 65535  # along the second and the third axis, on NVIDIA's GPUs


def has_allocator() -> bool:
    return not isinstance(_allocation._allocator.get(), _allocation.NullAllocator)


def check_scratch(kernel: Any) -> None:
    """A descriptor made in a kernel needs memory from the allocator."""
    if getattr(kernel.metadata, "global_scratch_size", 0) and not has_allocator():
        _allocation._allocator.get()(1, 1, None)  # raises in Triton's own words


def check_resources(kernel: Any, launches: Launches) -> None:
    """Raises what Triton raises as it loads the binary, so that a tuner passes over such a config here too."""
    needs, target = kernel.metadata, launches.target
    if (most_shared := devices.most_shared(target)) is None:
        text = f"that the kernels fit in shared memory: its size on {target.arch} is not known"
        launches.not_checked(text, code="unknown-gpu", check=COMPILE)
        return
    # Registers are given out by eights. A warp-specialised kernel starts with as many as its binary states.
    by_registers = devices.REGISTERS // (max(8, -(-binaries.registers(kernel) // 8) * 8) * 32) * 32
    for name, required, limit in (
        ("shared memory", needs.shared, most_shared),
        ("tensor memory", getattr(needs, "tmem_size", None) or 0, devices.TENSOR_MEMORY_COLUMNS),
        ("threads", needs.num_warps * needs.target.warp_size, min(devices.MOST_THREADS, by_registers)),
    ):
        if required > limit:
            with as_compile_errors():
                raise OutOfResources(required, limit, name)


def checked_grid(grid: Any, *, limited: bool = True) -> tuple[int, ...]:
    with as_compile_errors():
        if not hasattr(grid, "__len__") or not all(hasattr(size, "__index__") for size in grid):
            raise TypeError(f"a grid is a tuple of integers; a GPU refuses {grid!r}")
        sizes = tuple(map(operator.index, grid))
        if limited and all(sizes) and max(sizes[1:], default=0) > MOST_PROGRAMS:
            raise RuntimeError(f"a GPU refuses the grid {sizes}: only its first size may exceed {MOST_PROGRAMS}")
    return sizes


class Handle:
    """What `warmup` returns where nothing was compiled. It launches with every argument by position."""

    def __init__(self, function: Any, kwargs: dict[str, Any]) -> None:
        self._function = function
        self._options = {name: value for name, value in kwargs.items() if name not in function.arg_names}

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        return lambda *args, stream=None: self._function[grid](*args, **self._options)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__") or name in ("block_shape", "data_ptr"):  # by which tensors are sought in a result
            raise AttributeError(name)
        raise Unsupported(f"the interpreter has no compiled kernel, and so no `{name}` of one")
