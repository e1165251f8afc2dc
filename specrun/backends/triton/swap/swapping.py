"""Hands the compiler and the interpreter other text for a function."""

import ast
import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import triton.language as tl
from triton.compiler.code_generator import CodeGenerator
from triton.compiler.compiler import ASTSource
from triton.runtime import interpreter
from triton.runtime.jit import JITFunction

from specrun.backends.triton import orders
from specrun.backends.triton.state import state
from specrun.backends.triton.swap import calls, sameness
from specrun.backends.triton.swap.functions import Written, with_helpers, written
from specrun.backends.wrapping import patch, wrap_while

Launch = tuple[Written, dict[str, object]]  # a kernel, and its arguments by name


@dataclass
class Swap:
    """The caller sets the first group of fields, and the run fills the second."""

    instrument: Callable[[str], str]  # is given the text of each function; it may add the calls of `calls`
    key: str  # names what `instrument` does, for Triton's cache
    original: str = ""  # the text of the function to mutate
    mutated: str = ""
    vary_constants: bool = False  # where the mutant gives the same code, try other constants too
    on_launch: Callable[[Launch], None] | None = None

    met: set[Written] = field(default_factory=set)  # filled only with `on_launch`
    comparison: sameness.Comparison = field(default_factory=sameness.Comparison)
    _signatures: dict[int, object] = field(default_factory=dict)  # of the compiles that get the mutant
    _interpreted: dict[object, Any] = field(default_factory=dict)

    def text_for(self, text: str, *, mutate: bool) -> str:
        return self.instrument(self.mutated if mutate and text == self.original else text)


_swaps: list[Swap] = []
_wrap = partial(wrap_while, lambda: _swaps and state.in_case)


@contextmanager
def swapped(swap: Swap, *, interprets: bool) -> Iterator[None]:
    """Surrounds a whole case, which then starts with no kernel in Triton's memory."""
    _install(interprets)
    _swaps.append(swap)
    try:
        yield
    finally:
        _swaps.pop()


@cache
def _install(interprets: bool) -> None:
    if interprets:
        _wrap(interpreter.InterpretedFunction, "run", _launch)
        _wrap(interpreter.InterpretedFunction, "rewrite", _rewrite)
        _wrap(interpreter.ReduceScanOpInterface, "__init__", _combine_with)
        for name, function in calls.INTERPRETED.items():
            patch(interpreter, name, function)  # the interpreter lends its own globals to every kernel
        return
    _wrap(JITFunction, "run", _launch)
    _wrap(JITFunction, "_pack_args", _decide)
    _wrap(orders, "lock_of", _lock_of)
    _wrap(ASTSource, "hash", _hash)
    _wrap(ASTSource, "make_ir", _make_ir)
    _wrap(CodeGenerator, "visit_Module", _visit_module)


def _launch(original: Callable[..., Any], kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
    swap = _swaps[-1]
    if swap.on_launch and state.launches and (source := written(kernel)):  # not the reference's kernels
        swap.met |= with_helpers([kernel, *args, *kwargs.values()])
        given = dict(zip(kernel.arg_names, args, strict=False)) | kwargs
        swap.on_launch((source, {name: _scalar(given[name]) for name in kernel.arg_names if name in given}))
    return original(kernel, *args, **kwargs)


def _scalar(value: Any) -> object:
    """`...` for a tensor, and for whatever else is no plain value."""
    if isinstance(value, tl.constexpr):
        return _scalar(value.value)
    if isinstance(value, tl.tensor):  # a float or a bool on its way into the interpreter
        return value.handle.data.item()
    if isinstance(value, tl.dtype):
        return str(value)
    return value if type(value) in (bool, int, float, str, type(None)) else ...


def _rewrite(original: Callable[[Any], Any], kernel: Any) -> Any:
    swap = _swaps[-1]
    if kernel.fn in swap._interpreted:
        return swap._interpreted[kernel.fn]
    if (source := written(kernel)) is None:
        return original(kernel)
    calls.functions[source.text] = source
    rewriter = interpreter.FunctionRewriter(kernel.fn, **kernel.kwargs)
    rewriter._prepare_source = lambda lines: swap.text_for(source.text, mutate=True)
    return swap._interpreted.setdefault(kernel.fn, rewriter.rewrite_ast())


def _combine_with(original: Callable[..., None], operation: Any, axis: Any, kernel: Any) -> None:
    """A reduction calls the plain function behind its combining one."""
    if isinstance(kernel, interpreter.InterpretedFunction) and written(kernel):
        kernel = SimpleNamespace(fn=kernel.rewrite())
    original(operation, axis, kernel)


def _decide(original: Callable[..., Any], kernel: Any, backend: Any, *args: Any) -> Any:
    """A kernel whose code the mutant leaves as it is keeps its binary, which spares most compiles."""
    swap = _swaps[-1]
    options, signature, constants, attributes = packed = original(kernel, backend, *args)
    if swap.original and written(kernel):
        source = kernel.ASTSource(kernel, signature, constants, attributes)
        compiler = sameness.Compiler(backend, options, swap.original, swap.mutated)
        if swap.comparison.changes(compiler, source):
            swap._signatures[id(signature)] = signature
        elif swap.vary_constants:
            swap.comparison.try_other_constants(compiler, source)
    return packed


def _lock_of(original: Callable[..., str], *args: Any) -> str:
    """Or the mutants of one kernel would compile one after another."""
    return f"{original(*args)}{_swaps[-1].key}{_swaps[-1].mutated}"


def _hash(original: Callable[[Any], str], source: Any) -> str:
    """Nothing that is compiled here may ever be found under the key of the user's own kernel."""
    swap = _swaps[-1]
    mutant = f"{swap.original}\0{swap.mutated}" if id(source.signature) in swap._signatures else ""
    return hashlib.sha256(f"{original(source)}\0{swap.key}\0{mutant}".encode()).hexdigest()


def _make_ir(original: Callable[..., Any], source: Any, *args: Any, **kwargs: Any) -> Any:
    swap = _swaps[-1]
    text_for = sameness.reading.get() or partial(swap.text_for, mutate=id(source.signature) in swap._signatures)
    with sameness.read_with(text_for):
        return original(source, *args, **kwargs)


def _visit_module(original: Callable[..., Any], generator: Any, tree: ast.Module) -> Any:
    text_for, source = sameness.reading.get(), written(generator.jit_fn)
    if text_for and source:
        calls.functions[source.text] = source
        generator.gscope = generator.gscope | calls.COMPILED
        if (text := text_for(source.text)) != source.text:
            tree = ast.parse(text)
    return original(generator, tree)
