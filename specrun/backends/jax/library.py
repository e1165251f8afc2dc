"""Imports JAX and jax-triton, and keeps what they and a case change from reaching other cases."""

import importlib
import importlib.util
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import ModuleType
from typing import Any, NoReturn

from specrun.backends import switches
from specrun.backends.extras import import_extra
from specrun.model.signals import Unsupported
from specrun.model.target import Mode, Target

# Or JAX would take most of the GPU at once, and never give back what one large case needed.
_MODEST_MEMORY = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "XLA_PYTHON_CLIENT_ALLOCATOR": "platform"}


@contextmanager
def entered(target: Target) -> Iterator[Any]:
    """Surrounds one case, and gives the module `jax`."""
    jax = import_extra("jax", "jax")
    if target.mode is Mode.GPU:
        _require_gpu(jax)
    elif os.environ.get("CUDA_VISIBLE_DEVICES") == "":  # looking for the hidden GPU would log a traceback
        jax.config.update("jax_platforms", "cpu")
    with _settings_kept(jax.config), _jax_triton_importable():
        try:
            yield jax
        finally:
            if hooks := sys.modules.get("specrun.backends.jax.triton_calls"):
                hooks.forget_compiled()


def _require_gpu(jax: Any) -> None:
    for name, value in _MODEST_MEMORY.items():
        os.environ.setdefault(name, value)
    if jax.default_backend() != "gpu":
        raise Unsupported("this JAX cannot use the GPU; install its plugin, such as jax[cuda13]")


@contextmanager
def _settings_kept(config: Any) -> Iterator[None]:
    before = dict(config.values)
    try:
        yield
    finally:
        for name, value in config.values.items():
            if name in before and value != before[name]:
                config.update(name, before[name])


def why_no_triton_calls(target: Target) -> str | None:
    """Why jax-triton cannot make custom calls for this target, if it cannot."""
    if target.mode is not Mode.GPU and target.kind == "hip":
        return "jax-triton compiles for an AMD GPU only where there is one"
    return why_no_jax_triton()


@cache
def has_jax_triton() -> bool:
    return importlib.util.find_spec("jax_triton") is not None


@cache
def why_no_jax_triton() -> str | None:
    """Imports it on the way."""
    if not has_jax_triton():
        return "jax-triton is not installed; it comes with the extra specrun[jax]"
    if not hasattr(importlib.import_module("jaxlib.gpu_triton"), "TritonKernel"):
        return "jax-triton needs a GPU plugin of JAX, such as jax[cuda13]"
    # The import empties or deletes TRITON_CACHE_DIR, and other cases' kernels are cached there.
    with switches.importing("jax_triton"), switches.kept(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        importlib.import_module("jax_triton")
    return None


class _Absent(ModuleType):
    """Lets `import jax_triton` succeed, so that only the cases that use it are skipped."""

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise Unsupported(str(why_no_jax_triton()))


@contextmanager
def _jax_triton_importable() -> Iterator[None]:
    if why_no_jax_triton() is None:
        yield
        return
    sys.modules["jax_triton"] = _Absent("jax_triton")
    try:
        yield
    finally:
        sys.modules.pop("jax_triton", None)
