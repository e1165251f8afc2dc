"""Whether a mutant compiles, and whether to other code: by Triton's first IR, once that is simplified."""

import ast
import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

import triton.language as tl
from triton._C.libtriton import ir

MOST_VARIANTS = 24
REMEMBERED = 10_000

# During a compile: from the text of each function to the text that is compiled in its place.
reading: ContextVar[Callable[[str], str] | None] = ContextVar("reading", default=None)


@contextmanager
def read_with(text_for: Callable[[str], str]) -> Iterator[None]:
    token = reading.set(text_for)
    try:
        yield
    finally:
        reading.reset(token)


class _Code(NamedTuple):
    digest: str | None  # None if it does not compile
    texts: frozenset[str]  # of the functions that went into it


_known: dict[tuple[str, ...], _Code] = {}


@dataclass(frozen=True)
class Compiler:
    backend: Any
    options: Any
    original: str
    mutated: str

    def digests(self, source: Any) -> tuple[str, str | None] | None:
        """Of the kernel and of its mutant; None if the kernel does not compile, or does not call the function."""
        plain = self._code(source, {})
        if plain.digest is None or self.original not in plain.texts:
            return None
        return plain.digest, self._code(source, {self.original: self.mutated}).digest

    def _code(self, source: Any, changed: dict[str, str]) -> _Code:
        key = (source.hash(), str(self.options), *changed.keys(), *changed.values())
        if key not in _known:
            if len(_known) >= REMEMBERED:
                _known.clear()
            texts = set()

            def text_for(text: str) -> str:
                texts.add(text)
                return changed.get(text, text)

            with read_with(text_for):
                _known[key] = _Code(self._digest(source), frozenset(texts))
        return _known[key]

    def _digest(self, source: Any) -> str | None:
        backend, options, context = self.backend, replace(self.options, sanitize_overflow=False), ir.context()
        ir.load_dialects(context)
        backend.load_dialects(context)
        stages: dict[str, Any] = {}
        backend.add_stages(stages, options, source.language)
        code_generation = backend.get_codegen_implementation(options)
        try:
            module = source.make_ir(backend.target, options, code_generation, backend.get_module_map(), context)
            text = next(iter(stages.values()))(module, {}).str_nodebug()
        except Exception:
            return None
        return hashlib.sha256(text.encode()).hexdigest()


@dataclass
class Sameness:
    """Over all that one case compiles."""

    is_same: bool | None = None  # None if the function was never compiled
    is_refused: bool = False  # under constants that the case does not use, and with which the kernel compiles

    def changes(self, compiler: Compiler, source: Any) -> bool:
        if (digests := compiler.digests(source)) is None:
            return False
        self.is_same = digests[0] == digests[1] and self.is_same is not False
        return digests[0] != digests[1]

    def try_other_constants(self, compiler: Compiler, source: Any) -> None:
        for variant in islice(_variants(source, compiler.original), MOST_VARIANTS):
            if self.is_same is False:
                return
            if self.changes(compiler, variant):
                self.is_refused = None in (compiler.digests(variant) or ())


def _variants(source: Any, text: str) -> Iterator[Any]:
    """The same kernel under other constants. Its tensors keep their dtypes."""
    kernel, signature, constants = source.fn, dict(source.signature), dict(source.constants)
    flags, others, absent = {}, {}, {}
    for parameter in kernel.params:
        if (path := (parameter.num,)) not in constants:
            continue
        value = constants[path].value if isinstance(constants[path], tl.constexpr) else constants[path]
        if not parameter.is_constexpr and type(value) is int:  # Triton makes a constant of an argument that is 1
            signature[parameter.name] = "i32"
            del constants[path]
        elif not parameter.is_constexpr and value is None:
            absent[parameter.name] = path
        elif isinstance(value, bool):
            flags[path] = value
        else:
            others[path] = _other_values(value, parameter.name, (text, kernel.src))

    def variant(changed: dict[tuple[int], object], *, with_pointers: bool = False) -> Any:
        given = absent if with_pointers else {}
        kept = {path: value for path, value in constants.items() if path not in given.values()}
        return kernel.ASTSource(kernel, signature | dict.fromkeys(given, "*fp32"), kept | changed, {})

    yield variant({})
    for path, value in flags.items():
        yield variant({path: not value})
    if flags or absent:
        yield variant(dict.fromkeys(flags, True), with_pointers=True)
    for position in range(max(map(len, others.values()), default=0)):
        yield from (variant({path: values[position]}) for path, values in others.items() if position < len(values))


def _other_values(value: object, name: str, texts: tuple[str, ...]) -> list[object]:
    """Those that the kernel compares it with come first."""
    compared: list[object] = [
        literal.value
        for text in texts
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Compare) and isinstance(node.left, ast.Name) and node.left.id == name
        for literal in ast.walk(node)
        if isinstance(literal, ast.Constant)
    ]
    near = [value + 1, 2 * value] if isinstance(value, int | float) else []
    return [each for each in dict.fromkeys([*compared, *near]) if each != value]
