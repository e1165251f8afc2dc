"""Gives an interpreted kernel's scalars the types that the compiler gives them. Triton leaves many Python numbers."""

import ast
import inspect
from collections.abc import Iterator
from functools import lru_cache, reduce
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime import interpreter
from triton.runtime.jit import _normalize_ty

from specrun.backends.triton.widening import widens_scalars

_IN_NUMPY = {"fp16": np.float16, "fp32": np.float32, "fp64": np.float64} | {
    f"{letter}{bits}": np.dtype(f"{letter}{bits // 8}").type for letter in "iu" for bits in (8, 16, 32, 64)
}


def typed_arguments(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    """A float is a float32, as a default or in a tuple too, and an annotation such as `tl.int64` counts."""
    kinds, defaults = _declared(function.fn)
    names = function.arg_names[: min(len(args), function.fn.__code__.co_argcount)]
    positional = [_typed(value, kinds.get(name)) for value, name in zip(args, names, strict=False)]
    given = defaults | kwargs
    named = {name: _typed(given[name], kinds.get(name)) for name in function.arg_names[len(names) :] if name in given}
    return (*positional, *map(_typed, args[len(names) :])), kwargs | named


def typed_body(tree: ast.AST) -> ast.AST:
    """Mends what Triton has made of a kernel for the interpreter, in which `x = 1` is `x = to_tensor(1, False)`."""
    nodes = list(ast.walk(tree))
    may_unpack_constexprs = any(isinstance(node, ast.AnnAssign) and node.value is None for node in nodes)
    for node in nodes:
        match node:
            case ast.For(iter=ast.Call(func=ast.Name(id="range") as name)):
                name.id = "specrun_range"
            case ast.Assign(value=ast.Call(args=[ast.Tuple() as items, check]) as call) if not may_unpack_constexprs:
                items.elts = [ast.copy_location(ast.Call(call.func, [each, check], []), each) for each in items.elts]
    return tree


@lru_cache(maxsize=64)
def _declared(function: Any) -> tuple[dict[str, str], dict[str, Any]]:
    kinds = {name: _normalize_ty(kind) for name, kind in function.__annotations__.items()}
    parameters = inspect.signature(function).parameters.values()
    return kinds, {each.name: each.default for each in parameters if each.default is not each.empty}


def _typed(value: Any, kind: str | None = None) -> Any:
    if kind == "constexpr":
        return value
    if isinstance(value, bool):  # Triton 3.6 stumbles over one
        return _scalar(np.array([value]), tl.int1)
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(_typed, value))
    if kind == "fp32" and widens_scalars():
        kind = "fp64"
    if isinstance(value, int | float) and kind == "bf16":  # a GPU's launcher cuts the lower half off a float32
        return _scalar((np.array([value], np.float32).view(np.uint32) >> 16).astype(np.uint16), tl.bfloat16)
    if isinstance(value, int | float) and kind in _IN_NUMPY:
        return _scalar(np.array([value]).astype(_IN_NUMPY[kind]), tl.str_to_ty(kind, None))
    return _typed(value, "fp32") if isinstance(value, float) else value


def loop(arg1: Any, arg2: Any = None, step: Any = None, *_: Any, **__: Any) -> Iterator[Any]:
    """Only `tl.static_range` counts in constants."""
    bounds = [0 if arg2 is None else arg1, arg1 if arg2 is None else arg2, 1 if step is None else step]
    semantic = interpreter.interpreter_semantic
    dtype = reduce(semantic.integer_promote_impl, (semantic.to_tensor(each).dtype for each in bounds))
    indices, in_numpy = range(*bounds), interpreter._get_np_dtype(dtype)
    if isinstance(step, tl.tensor) and indices.step < 0:  # the compiler counts down only by a constant
        return iter(())
    return (_scalar(np.array([index], in_numpy), dtype) for index in indices)


def as_index(scalar: Any) -> int:
    """NumPy 2.4 no longer turns an array of one element into an integer, as `range(n)` needs."""
    return int(scalar.handle.data.item())


def condition_holds(condition: Any) -> bool:
    return bool(condition.condition)


def _scalar(data: Any, dtype: Any) -> Any:
    return tl.tensor(interpreter.TensorHandle(data, dtype), dtype)
