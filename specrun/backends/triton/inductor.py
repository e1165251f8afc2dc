"""Gives a launch of Inductor's the form of an ordinary one: a compiled kernel of Triton's, a grid and the arguments.

Inductor compiles in other processes and launches with a launcher of its own, so no hook of Triton's sees either. Its
tuner keeps all that went into `triton.compile`, though, and the same call here finds the same binary in the cache.
"""

import inspect
import sys
from collections.abc import Iterator
from types import FunctionType, SimpleNamespace
from typing import Any
from weakref import WeakKeyDictionary

import torch
import triton
from triton.compiler import ASTSource

from specrun.backends.launch import Launch
from specrun.util.wording import shorten

# For each launcher, by the hash of its source: a run without rounding compiles another binary from the same text.
_compiled: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()


def is_the_programs(tuner: Any, options: dict[str, Any]) -> bool:
    """Inductor also launches on made-up values as it compiles: to time a template, or for a wrapper in C++.

    What it leaves to the interpreter is an ordinary launch, and is seen as one.
    """
    return not (options.get("benchmark_run") or tuner.inductor_meta.get("store_cubin") or tuner.triton_interpret)


def launches_of(tuner: Any, args: tuple[Any, ...]) -> Iterator[Launch]:
    """One for each config that the tuner may yet choose. Once it has run, that is one."""
    if not tuner.launchers:
        tuner.precompile()
    triton.set_allocator(_scratch)  # as the tuner does before each launch
    for launcher in tuner.launchers:
        try:
            launch = _as_launch(tuner, launcher, args)
        except Exception as error:  # all of this is private to torch, and the program must go on
            launch = _out_of_reach(tuner, error)
        yield launch


def make(launch: Launch, stream: Any) -> None:
    launch.kernel[launch.grid](*launch.args, stream=stream)


def _as_launch(tuner: Any, launcher: Any, args: tuple[Any, ...]) -> Launch:
    from torch._inductor.runtime.triton_heuristics import GridExpr

    meta = tuner._create_compile_meta(launcher.config)
    source = ASTSource(_function_of(tuner), meta["signature"], meta["constants"], meta["configs"][0])
    compiled, key = _compiled.setdefault(launcher, {}), source.hash()
    if key not in compiled:
        compiled[key] = triton.compile(source, options=tuner._create_compile_options(launcher.config, meta))
    given = dict(zip(inspect.signature(launcher).parameters, args, strict=False))  # its last is the stream
    grid = GridExpr.from_meta(tuner.inductor_meta, launcher.config).eval_slow(given)
    values = [(meta["constants"] | given)[name] for name in source.fn.arg_names]
    if not tuner.custom_kernel:
        values = [_rest_of_its_storage(each) if isinstance(each, torch.Tensor) else each for each in values]
    return Launch(compiled[key], grid, tuple(values), {}, is_inductors=True)


def _function_of(tuner: Any) -> Any:
    """Inductor has a copy of a user's kernel. The original has the user's file and lines."""
    traced: Any = sys.modules.get("torch._higher_order_ops.triton_kernel_wrap")
    if tuner.custom_kernel and traced:
        kernels = (Launch(each, (), (), {}).layers[-1] for each in traced.kernel_side_table.id_to_kernel.values())
        alike = {each for each in kernels if each.src.strip() == tuner.fn.src.strip()}
        alike = set(filter(_is_still_loaded, alike)) or alike
        if len(alike) == 1:  # several with one text may call different helpers
            return alike.pop()
    if tuner.fn.fn is None:  # it came from another process, without its Python function
        tuner.fn = tuner._reload_kernel().fn
    return tuner.fn


def _is_still_loaded(kernel: Any) -> bool:
    """Each case defines its kernels afresh, and torch keeps those of earlier ones."""
    return getattr(sys.modules.get(kernel.fn.__module__), "__dict__", None) is kernel.fn.__globals__


def _rest_of_its_storage(tensor: torch.Tensor) -> torch.Tensor:
    """A generated kernel has its strides written into it, and may be given any view that starts at the right place."""
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        count = tensor.untyped_storage().nbytes() // tensor.element_size() - tensor.storage_offset()
        return tensor.detach().as_strided((count,), (1,))


def _out_of_reach(tuner: Any, error: Exception) -> Launch:
    name = tuner.inductor_meta.get("kernel_name", "kernel")
    code = (lambda: None).__code__.replace(co_name=name, co_filename=str(tuner.filename), co_firstlineno=1)
    kernel = SimpleNamespace(fn=FunctionType(code, {"__name__": type(tuner).__module__}), arg_names=[])
    cause = shorten(f"{type(error).__name__}: {error}", 200)
    why = f"Inductor makes it in a way that specrun cannot follow in torch {torch.__version__} ({cause})"
    return Launch(kernel, (), (), {}, is_inductors=True, out_of_reach=why)


def _scratch(size: int, alignment: int, stream: Any) -> torch.Tensor:
    return torch.empty(size, dtype=torch.int8, device="cuda")
