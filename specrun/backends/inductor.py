"""Sees the kernels that `torch.compile` has taken over."""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from specrun.backends.wrapping import hidden_from_dynamo, replaced

INDUCTOR = "torch._inductor.runtime.triton_heuristics"


@contextmanager
def noting_inductors_launches(note: Callable[[str, str], None]) -> Iterator[None]:
    """Inductor compiles a user's kernel anew, and launches it in its own way. `note` gets its name and file."""
    tuner = sys.modules[INDUCTOR].CachingAutotuner
    original = tuner.run

    @functools.wraps(original)
    def run(kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
        if kernel.custom_kernel:
            note(kernel.inductor_meta.get("kernel_name", "kernel"), str(kernel.filename))
        return original(kernel, *args, **kwargs)

    with replaced(tuner, "run", hidden_from_dynamo(run)):
        yield
