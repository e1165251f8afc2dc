"""Builds ahead the C modules that Triton makes with a C compiler on first use. None needs an open GPU."""

from functools import cache
from typing import Any

from triton.backends.nvidia import driver as nvidia

from specrun.backends.locks import if_first
from specrun.backends.protocol import Launches

_built: set[str] = set()


def build_ahead(kernel: Any, launches: Launches) -> None:
    if launches.target.kind != "cuda":
        return
    _build_utilities(launches.lock_file)
    if not hasattr(nvidia, "make_launcher"):  # later Tritons share one launcher
        return
    # The launcher does not depend on what a pointer points to.
    signature = str(["*" if str(kind).startswith("*") else kind for kind in kernel.src.signature.values()])
    if signature not in _built:
        _built.add(signature)
        with if_first(launches.lock_file, signature) as is_first:
            if is_first:
                nvidia.CudaLauncher(kernel.src, kernel.metadata)


@cache
def _build_utilities(lock_file: str | None) -> None:
    with if_first(lock_file, "utilities") as is_first:
        if is_first:
            nvidia.CudaUtils()
