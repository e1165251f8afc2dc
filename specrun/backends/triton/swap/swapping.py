"""Hands the compiler and the interpreter other text for a function."""

import ast
import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from types import SimpleNamespace
from typing import Any

import triton.language as tl
from triton.runtime import interpreter

from specrun.backends import launch
from specrun.backends.triton import hooks
from specrun.backends.triton.state import state
from specrun.backends.triton.swap import calls, sameness
from specrun.backends.triton.swap.functions import Written, with_helpers, written

NotedLaunch = tuple[Written, dict[str, object]]  # a kernel, and its arguments by name


@dataclass
class Swap:
    """The caller sets the first group of fields, and the run fills the second."""

    instrument: Callable[[str], str]  # is given the text of each function; it may add the calls of `calls`
    key: str  # names what `instrument` does, for Triton's cache
    original: str = ""  # the text of the function to mutate
    mutated: str = ""
    vary_constants: bool = False  # where the mutant gives the same code, try other constants too
    on_launch: Callable[[NotedLaunch], None] | None = None

    met: set[Written] = field(default_factory=set)  # filled only with `on_launch`
    comparison: sameness.Sameness = field(default_factory=sameness.Sameness)
    _signatures: dict[int, object] = field(default_factory=dict)  # of the compiles that get the mutant
    _interpreted: dict[object, Any] = field(default_factory=dict)

    def text_for(self, text: str, *, mutate: bool) -> str:
        return self.instrument(self.mutated if mutate and text == self.original else text)


_swaps: list[Swap] = []


@contextmanager
def swapped(swap: Swap) -> Iterator[None]:
    """Surrounds a whole case, which then starts with no kernel in Triton's memory."""
    _swaps.append(swap)
    state.variant = swap.key + swap.mutated
    try:
        with hooks.active(hooks.SWAP), launch.observing(partial(_note_launch, swap)):
            yield
    finally:
        state.variant = ""
        _swaps.pop()


def _note_launch(swap: Swap, made: launch.Launch) -> None:
    kernel = made.layers[-1]
    if swap.on_launch and state.launches and (source := written(kernel)):  # not the reference's kernels
        swap.met |= with_helpers([kernel, *made.arguments.values()])
        swap.on_launch((source, {name: _scalar(value) for name, value in made.arguments.items()}))


def _scalar(value: Any) -> object:
    """`...` for a tensor, and for whatever else is no plain value."""
    if isinstance(value, tl.constexpr):
        return _scalar(value.value)
    if isinstance(value, tl.dtype):
        return str(value)
    return value if type(value) in (bool, int, float, str, type(None)) else ...


def rewrite(original: Callable[[Any], Any], kernel: Any) -> Any:
    swap = _swaps[-1]
    if kernel.fn in swap._interpreted:
        return swap._interpreted[kernel.fn]
    if (source := written(kernel)) is None:
        return original(kernel)
    calls.functions[source.text] = source
    rewriter = interpreter.FunctionRewriter(kernel.fn, **kernel.kwargs)
    rewriter._prepare_source = lambda lines: swap.text_for(source.text, mutate=True)
    return swap._interpreted.setdefault(kernel.fn, rewriter.rewrite_ast())


def combine_with(original: Callable[..., None], operation: Any, axis: Any, kernel: Any) -> None:
    """A reduction calls the plain function behind its combining one."""
    if isinstance(kernel, interpreter.InterpretedFunction) and written(kernel):
        kernel = SimpleNamespace(fn=kernel.rewrite())
    original(operation, axis, kernel)


def decide(original: Callable[..., Any], kernel: Any, backend: Any, *args: Any) -> Any:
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


def source_hash(original: Callable[[Any], str], source: Any) -> str:
    """Nothing that is compiled here may ever be found under the key of the user's own kernel."""
    swap = _swaps[-1]
    mutant = f"{swap.original}\0{swap.mutated}" if id(source.signature) in swap._signatures else ""
    return hashlib.sha256(f"{original(source)}\0{swap.key}\0{mutant}".encode()).hexdigest()


def make_ir(original: Callable[..., Any], source: Any, *args: Any, **kwargs: Any) -> Any:
    swap = _swaps[-1]
    text_for = sameness.reading.get() or partial(swap.text_for, mutate=id(source.signature) in swap._signatures)
    with sameness.read_with(text_for):
        return original(source, *args, **kwargs)


def visit_module(original: Callable[..., Any], generator: Any, tree: ast.Module) -> Any:
    text_for, source = sameness.reading.get(), written(generator.jit_fn)
    if text_for and source:
        calls.functions[source.text] = source
        generator.gscope = generator.gscope | calls.COMPILED
        if (text := text_for(source.text)) != source.text:
            tree = ast.parse(text)
    return original(generator, tree)
