"""Reads from a kernel's Triton IR which roundings it asks for. In the interpreter `narrow/noting.py` does that."""

import re
from functools import lru_cache

from specrun.backends.roundings import Roundings

_OPERATION = re.compile(r'^( *)(?:(%[\w.]+)\S* = )?"?([a-z]+\.\w+)(.*?)(?: loc\(.*)?$', re.MULTILINE)
_FLOAT = re.compile(r"(?:(?<=\dx)|(?<=[ <(]))(bf16|f16|f8E\w+|f32)\b")
_TF32 = re.compile(r"inputPrecision = tf32\b[^\n]*: tensor<[\dx]+xf32>")
_COARSE_INSTRUCTION = re.compile(r"tanh\.approx|\.approx\S*f16")
_VALUE = re.compile(r"%[\w.]+")
_FORMATS = {"f16": "float16", "bf16": "bfloat16", "f32": "float32"}
_ARITHMETIC = {"arith.addf", "arith.subf", "arith.mulf", "math.fma", "tt.dot"}
_NARROWING = {"arith.truncf", "tt.fp_to_fp"}
_FROM_INTEGERS = {"arith.sitofp", "arith.uitofp"}


@lru_cache(maxsize=256)  # each run of a case asks again
def roundings_in(ttir: str, source: str) -> Roundings:
    """`source` is the IR before any pass. Triton 3.6 turns a sum of products into a TF32 dot, which is not granted."""
    roundings = Roundings()
    rounded: dict[str, str] = {}  # the values that have just been rounded, with their formats
    blocks: dict[int, tuple[str, str]] = {}  # by its indent, the latest operation that has a body, and its result
    for indent, result, operation, rest in _OPERATION.findall(ttir):
        text, _, types = rest.rpartition(" : ")
        formats = [_FORMATS.get(each, "float8") for each in _FLOAT.findall(f" {types}")]
        narrow = formats[-1] if formats and formats[-1] != "float32" and not types.endswith(("f64", "f64>")) else None
        operands = _VALUE.findall(text)
        takes_rounded_float8 = any(rounded.get(each) == "float8" for each in operands[:2])
        roundings.float8_widened |= takes_rounded_float8 and operation == "tt.fp_to_fp" and narrow != "float8"
        roundings.float8_operand |= takes_rounded_float8 and operation == "tt.dot"
        rounded.pop(result, None)  # blocks that follow one another use the same names
        if narrow and operation in _ARITHMETIC | _NARROWING | _FROM_INTEGERS:
            roundings.results.add(narrow)
            if operation not in _FROM_INTEGERS:
                rounded[result] = narrow
        if operation == "arith.extf" and operands[0] in rounded:
            rounded[result] = rounded[operands[0]]
        elif operation in ("scf.for", "scf.while", "scf.if"):
            blocks[len(indent)] = operation, result
        elif operation == "scf.yield" and (yielded := [rounded[each] for each in operands if each in rounded]):
            block, its_result = blocks.get(len(indent) - 2, ("scf.if", ""))
            if block == "scf.if":
                rounded[its_result] = yielded[0]
            else:
                roundings.totals.update(yielded)
        elif operation == "tt.dot" and "xi8>" in types:
            roundings.integer_dots = True
        elif operation == "tt.dot" and formats and formats[0] != "float32":
            roundings.dots.add(formats[0])
        elif operation == "tt.dot" and formats and _TF32.search(rest) and _TF32.search(source):
            roundings.dots.add("tf32")
        elif narrow and (operation == "tt.descriptor_reduce" or (operation == "tt.atomic_rmw" and "fadd" in text)):
            roundings.atomics.add(narrow)
        elif operation == "tt.bitcast" and "ptr" not in types and _FLOAT.search(types.rpartition("->")[2]):
            roundings.on_bits = True
        elif operation == "tt.elementwise_inline_asm" and formats:
            roundings.assembly.update(formats)
            roundings.on_bits = True
            roundings.leans |= bool(_COARSE_INSTRUCTION.search(text))
        roundings.truncates |= "rounding = rtz" in text
    return roundings
