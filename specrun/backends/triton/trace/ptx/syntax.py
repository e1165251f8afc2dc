"""As much of PTX's syntax as it takes to find each instruction."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_FUNCTION = re.compile(r"^(?:\.visible |\.weak )?\.(entry|func)\b([^{;]*)\{", re.MULTILINE)
_TOKEN = re.compile(
    r"""//[^\n]* | /\*.*?\*/
    | \.loc\s+(?P<file>\d+)\s+(?P<line>\d+)[^\n]*
    | \.[^;]*;
    | (?P<brace>[{}])
    | (?P<label>[\w$]+)\s*:(?!:)
    | (?:@(?P<guard>!?[%\w$]+)\s+)?(?P<name>[a-z][\w.:]*)(?P<operands>[^;]*);""",
    re.VERBOSE | re.DOTALL,
)
_OPERAND = re.compile(r"\[[^\]]*\]|\{[^}]*\}|\([^)]*\)|[^,\s][^,]*")
_NAME = re.compile(r"(?<![\w.])[%$_a-zA-Z][\w$]*")
_FILE = re.compile(r'^\s*\.file\s+(\d+)\s+"([^"]+)"', re.MULTILINE)


class Instruction(NamedTuple):
    start: int  # in the text
    end: int
    guard: str | None  # "%p1" or "!%p1"
    words: tuple[str, ...]  # ("ld", "global", "b32")
    operands: list[str]
    place: tuple[str, int] | None  # in the kernel's source
    block: int  # instructions of one block run together
    is_inline_asm: bool = False  # as Triton writes each access of a kernel's; the rest is LLVM's

    @property
    def is_memory_first(self) -> bool:
        return bool(self.operands) and self.operands[0].startswith("[")


class PtxFunction(NamedTuple):
    is_entry: bool
    parameters: list[str]  # their declarations
    start: int  # of the body
    instructions: list[Instruction]
    has_loop: bool


def functions(ptx: str) -> Iterator[PtxFunction]:
    files = dict(_FILE.findall(ptx))
    for header in _FUNCTION.finditer(ptx):
        parameters = re.findall(r"\.param[^,\n)]*", header[2])
        yield PtxFunction(header[1] == "entry", parameters, header.end(), *_body(ptx, header.end(), files))


def names_in(operand: str) -> list[str]:
    return _NAME.findall(operand)


def items_of(operand: str) -> list[str]:
    """Of a vector, or of a single value."""
    return [item.strip() for item in operand.strip("{} \t\n").split(",")]


def _body(ptx: str, start: int, files: dict[str, str]) -> tuple[list[Instruction], bool]:
    instructions: list[Instruction] = []
    labels: set[str] = set()
    depth, block, place, has_loop = 1, 0, None, False
    is_inline, inline_start = False, 0
    for token in _TOKEN.finditer(ptx, start):
        if token["name"]:
            words, operands = tuple(token["name"].split(".")), list(map(str.strip, _OPERAND.findall(token["operands"])))
            instructions.append(Instruction(*token.span(), token["guard"], words, operands, place, block, is_inline))
            if words[0] in ("bra", "brx", "ret", "exit"):
                block += 1
                has_loop |= bool(labels.intersection(operands))
        elif token["label"] and not token["label"].startswith("$L__tmp"):  # those are for debuggers
            labels.add(token["label"])
            block += 1
        elif token["line"] and token["line"] != "0" and token["file"] in files:
            # Triton 3.9 counts the lines of inline asm on from the kernel's line, so only the first is true.
            if is_inline and instructions and instructions[-1].start > inline_start:
                continue
            place = (files[token["file"]], int(token["line"]))
        elif token[0].rstrip() in ("// begin inline asm", "// end inline asm"):
            is_inline, inline_start = "begin" in token[0], token.start()
        elif token["brace"]:
            depth += 1 if token["brace"] == "{" else -1
            if not depth:
                break
    return instructions, has_loop
