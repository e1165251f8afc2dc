"""Lists what a kernel's PTX does to global memory."""

import re
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from specrun.backends.triton.trace.ptx.flow import Flow
from specrun.backends.triton.trace.ptx.syntax import Function, Instruction, functions, items_of, names_in
from specrun.backends.triton.trace.records import Op, Site

_SCRATCH_PARAMETERS = 2  # Triton adds them after the kernel's own
_PRIVATE, _INDIRECT = 1, 2  # bits of an address's origin; the others are the parameters'
_VARIABLE = re.compile(r"^(?:\.\w+ )?\.(?:global|const) [^=;(]*?([\w$]+)(?:\[\d*\])?\s*[=;]", re.MULTILINE)
_TYPE = re.compile(r"(?:b|u|s|f|bf)(\d+)(x2)?")
_OTHER_SPACES = ("shared", "local", "param", "const")


class Role(Enum):
    ACCESS = auto()
    COPY = auto()  # cp.async
    BOX = auto()  # a tensor descriptor's access
    FIELD = auto()  # the kernel sets a field of a descriptor
    PUBLISH = auto()  # and then copies the descriptor to global memory
    PARAMETER = auto()  # the address of a descriptor that came from the host


class Spot(NamedTuple):
    """An instruction that is recorded. Its position among all spots is the `site` of its records."""

    role: Role
    site: Site
    instruction: Instruction
    address: str = "0"  # "%rd1 + 16"
    owner: int | None = None  # the one parameter that the address comes from, among those that lead to memory
    is_indirect: bool = False  # a 64-bit number is added, which may lead from the owner to another tensor
    outlets: list[int] | None = None  # of a load; None if every warp is taken to use it


@dataclass
class Survey:
    functions: list[Function]
    parameters: list[str] = field(default_factory=list)  # the names of those that lead to memory
    spots: list[Spot] = field(default_factory=list)
    outlets: list[Instruction] = field(default_factory=list)
    unseen: set[str] = field(default_factory=set)  # instructions that cannot be recorded
    no_warps: str = ""  # why barriers cannot be counted
    has_loop: bool = False


def survey(ptx: str) -> Survey:
    found = Survey(list(functions(ptx)))
    found.has_loop = any(function.has_loop for function in found.functions)
    for function in found.functions:
        roots = dict.fromkeys([*_VARIABLE.findall(ptx), "%SP", "%SPL"], _PRIVATE)
        if function.is_entry:
            roots |= _read_parameters(function, found)
        flow, before = Flow(function.instructions, roots, _INDIRECT), len(found.spots)
        for instruction in function.instructions:
            if not function.is_entry and is_generic(instruction):
                continue  # libdevice returns results through pointers to the stack
            _read(instruction, flow, found)
        if function.is_entry:
            found.outlets = flow.outlets
        elif len(found.spots) > before or any(map(is_barrier, function.instructions)):
            found.no_warps = "the kernel calls a function that is not inlined"
    return found


def is_barrier(instruction: Instruction) -> bool:
    return instruction.words[0] in ("bar", "barrier") and "warp" not in instruction.words


def is_generic(instruction: Instruction) -> bool:
    """Only the address tells which memory it means. Triton itself always says."""
    return _may_be_global(instruction) and "global" not in instruction.words


def _may_be_global(instruction: Instruction) -> bool:
    words = instruction.words
    return words[0] in ("ld", "ldu", "st", "atom", "red") and not any(word.startswith(_OTHER_SPACES) for word in words)


def width_of(instruction: Instruction) -> int:
    """Of one item of a vector, in bits."""
    kind = next(filter(None, map(_TYPE.fullmatch, reversed(instruction.words))))
    return int(kind[1]) * (2 if kind[2] else 1)


def _read_parameters(entry: Function, found: Survey) -> dict[str, int]:
    roots = {}
    for position, declaration in enumerate(entry.parameters, -len(entry.parameters)):
        name, is_descriptor = declaration.split()[-1].removesuffix("[128]"), declaration.endswith("[128]")
        if position >= -_SCRATCH_PARAMETERS:
            roots[name] = _PRIVATE
        elif is_descriptor or ".ptr" in declaration:
            if is_descriptor:
                start = Instruction(entry.start, entry.start, None, (), [], None, 0)
                found.spots.append(Spot(Role.PARAMETER, Site(Op.LOAD, 0, "", 0), start, name, len(found.parameters)))
            roots[name] = 4 << len(found.parameters)
            found.parameters.append(name)
        elif re.search(r"\.[usb]64\b", declaration):
            roots[name] = _INDIRECT
    return roots


def _read(instruction: Instruction, flow: Flow, found: Survey) -> None:
    words, spot = instruction.words, None
    if is_barrier(instruction) and (instruction.operands != ["0"] or "sync" not in words):
        found.no_warps = "the kernel specialises its warps, or runs in clusters"
    elif _may_be_global(instruction):
        spot = _access(instruction, flow)
    elif words[:2] == ("cp", "async") and words[2] in ("ca", "cg"):
        size = int(instruction.operands[2], 0)
        spot = _addressed(Role.COPY, _site(Op.LOAD, size, instruction), instruction, flow)
    elif words[0] == "cp" and "tensor" in words and not re.search("gather|scatter|im2col|prefetch", ".".join(words)):
        op = Op.ATOMIC_UPDATE if "reduce" in words else Op.STORE if "bulk_group" in words else Op.LOAD
        site = _site(op, 0, instruction)._replace(has_value=False, is_heeded=op is Op.LOAD)
        spot = _addressed(Role.BOX, site, instruction, flow)
    elif words[0] == "tensormap":
        role = Role.FIELD if words[1] == "replace" else Role.PUBLISH
        spot = _addressed(role, _site(Op.LOAD, 0, instruction), instruction, flow)
    elif words[0] in ("fence", "membar") and {"gl", "gpu", "sys"} & {*words} and "proxy" not in words:
        site = _site(Op.FENCE, 0, instruction)._replace(
            acquires="release" not in words, releases="acquire" not in words
        )
        spot = Spot(Role.ACCESS, site, instruction)
    elif words[0] in ("multimem", "cp", "wmma") and "global" in words and "prefetch" not in words:
        found.unseen.add(".".join(words))
    if spot:
        found.spots.append(spot)


def _site(op: Op, size: int, instruction: Instruction) -> Site:
    file, line = instruction.place or ("", 0)
    return Site(op, size, file, line)


def _access(instruction: Instruction, flow: Flow) -> Spot | None:
    words = instruction.words
    is_atomic = bool({"relaxed", "acquire", "release"} & {*words})
    if words[0] in ("atom", "red"):
        op = Op.ATOMIC_UPDATE
    elif words[0] == "st":
        op = Op.ATOMIC_STORE if is_atomic else Op.STORE
    else:
        op = Op.ATOMIC_LOAD if is_atomic else Op.LOAD
    data = instruction.operands[1 if instruction.is_memory_first else 0]
    size = width_of(instruction) // 8 * len(items_of(data))
    site = _site(op, size, instruction)._replace(
        has_value=size <= 16 and width_of(instruction) <= 64,
        is_volatile=op is Op.LOAD and "volatile" in words,
        acquires=bool({"acquire", "acq_rel"} & {*words}),
        releases=bool({"release", "acq_rel"} & {*words}),
        is_local=bool({"cta", "cluster"} & {*words}),
        is_heeded=flow.is_heeded(instruction),
        zero_is_idle=bool({"add", "or", "xor"} & {*words}),
    )
    spot = _addressed(Role.ACCESS, site, instruction, flow)
    if flow.origins(names_in(spot.address)[0]) & ~_INDIRECT == _PRIVATE:  # such as libdevice's tables
        return None
    return spot._replace(outlets=flow.outlets_of(instruction)) if op is Op.LOAD else spot


def _addressed(role: Role, site: Site, instruction: Instruction, flow: Flow) -> Spot:
    brackets = [operand.strip("[] ") for operand in instruction.operands if operand.startswith("[")]
    is_to_shared = role in (Role.COPY, Role.BOX) and site.op is Op.LOAD
    address = brackets[1 if is_to_shared else 0]
    origins = flow.origins(names_in(address)[0])
    parameters = origins >> 2
    owner = parameters.bit_length() - 1 if parameters.bit_count() == 1 else None
    return Spot(role, site, instruction, address, owner, bool(origins & _INDIRECT))
