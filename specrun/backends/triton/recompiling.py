"""Lets a process compile that imported Triton for the interpreter. There is no way back, so it is for a fork."""

import gc
import os
import sys

import triton
import triton.language as tl
from triton.runtime.jit import JITFunction, KernelInterface


class _LikeAnInterpretedFunction(KernelInterface):  # type: ignore[misc]
    """Python changes an object's class only to one whose first base lays it out alike."""


class _Recompiled(_LikeAnInterpretedFunction, JITFunction):  # type: ignore[misc]
    pass


def leave_the_interpreter() -> None:
    """Every interpreted function becomes what `triton.jit` would have made without TRITON_INTERPRET, in place."""
    triton.knobs.runtime.interpret = False
    os.environ.pop("TRITON_INTERPRET", None)
    interpreter = sys.modules.get("triton.runtime.interpreter")
    if interpreter is None:
        return
    _restore_core()
    _restore_the_generators_tables()
    gc.unfreeze()  # frozen objects are not listed
    # Listing all objects, or collecting them, would write to each and so copy every page of the parent.
    kind = interpreter.InterpretedFunction
    kernels = [each for each in gc.get_referrers(kind) if type(each) is kind]
    gc.freeze()
    for kernel in kernels:
        function, options, hooks = kernel.fn, kernel.kwargs, kernel.pre_run_hooks
        try:
            compiled = JITFunction(function, **options)
        except (OSError, ValueError):  # its source is gone; if the code launches it, that is reported
            continue
        kernel.__class__, kernel.__dict__ = _Recompiled, vars(compiled)
        kernel.pre_run_hooks = hooks
        if function.__module__.startswith("triton.language.") and function.__name__ in vars(tl.tensor):
            setattr(tl.tensor, function.__name__, kernel)  # for `block.sum()`


def _restore_core() -> None:
    """A plain launch that calls a helper such as `tl.sum` redirects `tl.core` to the interpreter, and leaves it so."""
    for name, value in list(vars(tl.core).items()):
        if builtin := (getattr(value, "__kwdefaults__", None) or {}).get("member"):
            setattr(tl.core, name, builtin)
        elif getattr(vars(tl).get(name), "__module__", None) == tl.core.__name__:  # such as `range`; `tl` is restored
            setattr(tl.core, name, vars(tl)[name])


def _restore_the_generators_tables() -> None:
    """They hold what `tl.core` had when the compiler was imported, which may have been after such a launch."""
    from triton.compiler.code_generator import CodeGenerator

    CodeGenerator.builtin_namespace.update(print=tl.core.device_print, min=tl.core.builtin_min, max=tl.core.builtin_max)
    CodeGenerator.statically_implemented_functions[tl.core.static_assert] = CodeGenerator.execute_static_assert
