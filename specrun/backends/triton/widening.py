"""Takes the rounding out of Triton's kernels, for the compiler and the interpreter alike.

Both build each operation through `TritonSemantic`, where every narrow value is made by a cast or as a constant, also
those that an operator implies. So a wide type is put in the place of each narrow one there, and only memory keeps its
own. With `Widening.line` that happens on one line alone, and wide values flow on from it by Triton's own promotion.
"""

import os
import sys
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import triton
import triton.language as tl

import specrun
from specrun.backends.triton.state import state
from specrun.model.change import NO_LINE, Widening
from specrun.model.dtypes import DTYPES
from specrun.model.target import Mode

_TRITON = os.path.dirname(triton.__file__) + os.sep
_SPECRUN = os.path.dirname(specrun.__file__) + os.sep
_FORMATS = {"fp16": "float16", "bf16": "bfloat16"}
_LARGEST_FLOAT8 = {"fp8e4nv": 448.0, "fp8e5": 57344.0, "fp8e4b8": 240.0, "fp8e5b16": 57344.0}
ARITHMETIC = "arithmetic"  # what a line is said to hold, unless it has a cast or a dot
_accessing_memory = False


def format_of(dtype: Any) -> str | None:
    """Of a float that is narrower than float32."""
    name = dtype.scalar.name
    return "float8" if name.startswith("fp8") else _FORMATS.get(name)


def cast(original: Callable[..., Any], semantic: Any, value: Any, dtype: Any, *args: Any, **kwargs: Any) -> Any:
    if not _is_widened(dtype, ARITHMETIC if value.dtype == dtype.scalar else "cast"):
        return original(semantic, value, dtype, *args, **kwargs)
    result = _in_wide(semantic, value)
    if largest := _LARGEST_FLOAT8.get(dtype.scalar.name):  # a kernel may count on a cast to float8 to saturate
        result = semantic.minimum(result, semantic.to_tensor(largest), tl.PropagateNan.ALL)
        return semantic.maximum(result, semantic.to_tensor(-largest), tl.PropagateNan.ALL)
    return result


def constant(original: Callable[..., Any], semantic: Any, value: Any, dtype: Any) -> Any:
    return original(semantic, value, _wide() if dtype is not None and _is_widened(dtype) else dtype)


def operand(original: Callable[..., Any], semantic: Any, *args: Any, **kwargs: Any) -> Any:
    """A function such as `tl.sqrt` casts nothing. If all lines are widened, its operand already is wide."""
    value = original(semantic, *args, **kwargs)
    is_narrow = _widening().line and isinstance(value, tl.tensor) and _is_widened(value.dtype)
    return _in_wide(semantic, value) if is_narrow else value


def access(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Its casts are to the type of the memory."""
    global _accessing_memory
    before, _accessing_memory = _accessing_memory, True
    try:
        return original(*args, **kwargs)
    finally:
        _accessing_memory = before


def load(original: Callable[..., Any], semantic: Any, *args: Any, **kwargs: Any) -> Any:
    value = access(original, semantic, *args, **kwargs)
    return _in_wide(semantic, value) if _is_widened(value.dtype) else value


def dot(
    original: Callable[..., Any], semantic: Any, left: Any, right: Any, total: Any, precision: Any, *rest: Any
) -> Any:
    imprecise_steps, _ = rest
    operands = [each for each in (left, right, total) if each is not None]
    is_mixed = left.dtype != right.dtype and _wide() in (left.dtype, right.dtype)
    if not left.dtype.is_floating() or (left.dtype.is_fp64() and right.dtype.is_fp64()):
        return access(original, semantic, left, right, total, precision, *rest)
    has_wider_total = total is not None and total.dtype == _wide() and rest[1] not in (None, _wide())
    if not (is_mixed or has_wider_total or _is_chosen("dot")):
        return access(original, semantic, left, right, total, precision, *rest)
    left, right, total, *_ = (*(_in_wide(semantic, each) for each in operands), None)
    # Three products on the tensor cores are nearly as exact as "ieee", which for a large block compiles for minutes.
    by_three = _wide() == tl.float32 and "tf32x3" in semantic.builder.options.allowed_dot_input_precisions
    return original(semantic, left, right, total, "tf32x3" if by_three else "ieee", imprecise_steps, _wide())


def equals(original: Callable[[Any, Any], bool], dtype: Any, other: Any) -> bool:
    """A kernel that asks whether a widened value has the case's narrow dtype is told that it has."""
    names = {dtype.name, getattr(getattr(other, "value", other), "name", None)}
    if not _widening().disguise or _wide().name not in names or not names <= {_wide().name, _disguise().name}:
        return original(dtype, other)
    if not _is_asked_by_a_kernel():
        return original(dtype, other)
    assert state.launches
    state.launches.roundings.may_differ |= len(names) == 1
    return True


def is_kind(original: Callable[[Any], bool], dtype: Any) -> bool:
    """The same for `is_fp16` and `is_bf16`."""
    is_disguised = dtype.name == _wide().name and _widening().disguise and _is_asked_by_a_kernel()
    return original(_disguise() if is_disguised else dtype)


def run(original: Callable[..., Any], function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Keeps widened binaries apart from the kernel's own in Triton's memory."""
    usual, caches = function.device_caches, vars(function).setdefault("specrun_widened", {})
    key = (_widening().bits, _widening().line, _widening().disguise)
    function.device_caches = caches.setdefault(key, defaultdict(function.create_binder))
    if "num_stages" not in function.arg_names:  # the stages of wider blocks may not fit in shared memory
        kwargs["num_stages"] = 1
    try:
        return original(function, *args, **kwargs)
    finally:
        function.device_caches = usual


def pack_args(original: Callable[..., Any], *args: Any) -> Any:
    """A float argument is rounded to float32, and `1 - beta` then keeps five digits."""
    options, signature, *rest = original(*args)
    if widens_scalars():
        signature = {name: "fp64" if kind == "fp32" else kind for name, kind in signature.items()}
    return options, signature, *rest


def source_hash(original: Callable[[Any], str], source: Any) -> str:
    widening = _widening()
    # The lines are found while the kernel compiles, so that run must not find it compiled.
    line = uuid.uuid4() if widening.line == NO_LINE else widening.line
    return f"{original(source)}-{widening.bits}-{widening.disguise}-{line}"


def widens_scalars() -> bool:
    widening = state.launches.widening if state.launches else None
    return widening is not None and widening.bits == 64 and widening.line is None


def users_frames() -> Iterator[FrameType]:
    """In the interpreter, those of the kernel and its helpers, from the innermost on."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_qualname != "GridExecutor.__call__":
        if not frame.f_code.co_filename.startswith((_TRITON, _SPECRUN)):
            yield frame
        frame = frame.f_back


def _widening() -> Widening:
    assert state.launches
    assert state.launches.widening
    return state.launches.widening


def _wide() -> Any:
    return tl.float64 if _widening().bits == 64 else tl.float32


def _disguise() -> Any:
    return getattr(tl, DTYPES[_widening().disguise].in_triton.removeprefix("tl."))


def _is_asked_by_a_kernel() -> bool:
    """And not by Triton, which must know the true types."""
    frame: FrameType | None = sys._getframe(2)
    while frame and frame.f_code.co_name in ("wrapper", "__eq__", "__ne__"):
        frame = frame.f_back
    if frame is None or frame.f_code.co_filename.startswith(_SPECRUN):
        return False
    if not frame.f_code.co_filename.startswith(_TRITON):
        return True
    is_evaluating = frame.f_code.co_name in ("_apply_binary_method", "_call_operator", "call_Function")
    return is_evaluating and not frame.f_locals["self"].file_name.startswith(_TRITON)


def _in_wide(semantic: Any, value: Any) -> Any:
    if value.dtype.is_fp8() and _wide() == tl.float64:  # the compiler has no direct cast
        value = access(semantic.cast, value, tl.float32)
    return semantic.cast(value, _wide())


def _is_widened(dtype: Any, what: str = ARITHMETIC) -> bool:
    is_narrower = dtype.scalar.is_floating() and dtype.scalar.primitive_bitwidth < _widening().bits
    return is_narrower and not _accessing_memory and _is_chosen(what)


def _is_chosen(what: str) -> bool:
    assert state.launches
    if _widening().line is None:
        return True
    line = _current_line()
    if line and state.launches.narrow_lines.get(line, ARITHMETIC) == ARITHMETIC:
        state.launches.narrow_lines[line] = what
    return line == _widening().line


def _current_line() -> tuple[str, int] | None:
    """The innermost of the user's. None within a reduction, whose steps must keep the type of its operands."""
    assert state.launches
    is_interpreted = state.launches.target.mode is Mode.INTERPRETER
    frame: FrameType | None = sys._getframe(1)
    found = None
    while frame:
        code = frame.f_code
        if code.co_filename.startswith(_TRITON) and code.co_name in ("make_combine_region", "apply_impl"):
            return None
        if found is None and is_interpreted and not code.co_filename.startswith((_TRITON, _SPECRUN)):
            found = code.co_filename, frame.f_lineno
        elif found is None and code.co_name == "visit" and code.co_filename.endswith("code_generator.py"):
            generator, node = frame.f_locals["self"], frame.f_locals["node"]
            if hasattr(node, "lineno") and not generator.file_name.startswith(_TRITON):
                found = generator.file_name, generator.begin_line + node.lineno
        frame = frame.f_back
    return found
