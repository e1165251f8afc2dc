"""Runs the compiler's front end alone: every `CompilationError` arises there, in a tenth of the whole time."""

import hashlib
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any

import triton
from triton._C.libtriton import ir
from triton.compiler.compiler import make_backend

from specrun.backends.triton.self_test import installation
from specrun.util.files import write_whole

CHECKS_PER_CONTEXT = 256
_checks = count()


def first_ir(source: Any, target: Any, backend: Any, options: Any) -> str:
    """Kept in Triton's cache folder, so that a kernel is checked once."""
    key = hashlib.sha256(f"{installation()}{source.hash()}{target}{options}".encode()).hexdigest()
    kept = Path(triton.knobs.cache.dir, "specrun", f"{key}.ttir")
    with suppress(OSError):
        return kept.read_text()
    context = _context(target, next(_checks) // CHECKS_PER_CONTEXT)
    options = replace(options, sanitize_overflow=False)
    code_generation = backend.get_codegen_implementation(options)
    text = str(source.make_ir(target, options, code_generation, backend.get_module_map(), context))
    with suppress(OSError):
        write_whole(kept, text)
    return text


@lru_cache(maxsize=1)
def _context(target: Any, generation: int) -> Any:
    """Making and ending one takes as long as a check. It only keeps types and constants, but keeps them for life."""
    context = ir.context()
    ir.load_dialects(context)
    make_backend(target).load_dialects(context)
    return context
