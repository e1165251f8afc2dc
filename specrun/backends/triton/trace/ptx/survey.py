"""Lists what a kernel's PTX does to global memory, in the terms of the PTX memory model.

An access is atomic here if the model calls it strong: it says `relaxed`, `acquire`, `release` or `volatile`, which
stands for `relaxed.sys`. The exception is a volatile load, which kernels also make of ordinary data: it stays a plain
load that can poll. Whatever may reach global memory and cannot be recorded is named in `Survey.unseen`.
"""

import re
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from specrun.backends.triton.trace.ptx.flow import RegisterFlow
from specrun.backends.triton.trace.ptx.syntax import Instruction, PtxFunction, functions, items_of, names_in
from specrun.backends.triton.trace.records import AccessSite, Op

_SCRATCH_PARAMETERS = 2  # Triton adds them after the kernel's own
_PRIVATE, _INDIRECT = 1, 2  # bits of an address's origin; the others are the parameters'
_VARIABLE = re.compile(r"^(?:\.\w+ )?\.(?:global|const) [^=;(]*?([\w$]+)(?:\[\d*\])?\s*[=;]", re.MULTILINE)
_TYPE = re.compile(r"(?:b|u|s|f|bf)(\d+)(x2)?")
# A call would disturb a kernel's own budget of registers. Blackwell's matrix products have not been tried with one.
_BARS_CALLS = re.compile(r"tcgen05|maxnreg")
_OTHER_SPACES = ("shared", "local", "param", "const")


class SpotKind(Enum):
    ACCESS = auto()
    COPY = auto()  # cp.async
    BOX = auto()  # a tensor descriptor's access
    FIELD = auto()  # the kernel sets a field of a descriptor
    PUBLISH = auto()  # and then copies the descriptor to global memory
    PARAMETER = auto()  # the address of a descriptor that came from the host
    COMMIT = auto()  # the stores by descriptor since the last commit become a group
    WAIT = auto()  # all but the newest groups have reached global memory


class Spot(NamedTuple):
    """An instruction that is recorded. Its position among all spots is the `site` of its records."""

    kind: SpotKind
    site: AccessSite
    instruction: Instruction
    address: str = "0"  # "%rd1 + 16"
    owner: int | None = None  # the one parameter that the address comes from, among those that lead to memory
    is_indirect: bool = False  # a 64-bit number is added, which may lead from the owner to another tensor
    outlets: list[int] | None = None  # of a load; None if every warp is taken to use it
    shift: str | None = None  # of a `SwapLoop`
    seed: Instruction | None = None  # the load with which that begins


class SwapLoop(NamedTuple):
    """An atomic that the GPU lacks, such as a sum of bfloat16 below sm_90.

    LLVM loads the word around the element, and then tries a compare-and-swap of that word until it succeeds.
    """

    scaffold: list[Instruction]  # the load, and what repeats the loop; the kernel asked for none of them
    shift: str  # the element's position in the word, in bits
    size: int  # of the element


@dataclass
class Survey:
    functions: list[PtxFunction]
    parameters: list[str] = field(default_factory=list)  # the names of those that lead to memory
    spots: list[Spot] = field(default_factory=list)
    outlets: list[Instruction] = field(default_factory=list)
    unseen: set[str] = field(default_factory=set)  # instructions that cannot be recorded
    no_warps: str = ""  # why barriers cannot be counted
    has_loop: bool = False
    bars_calls: bool = False  # each spot then has its own copy of the recording code, which must stay short
    handovers: list[Instruction] = field(default_factory=list)  # where a block may go on as another program
    mixes_programs: bool = False  # a block runs several programs, and the trace cannot tell them apart

    @cached_property
    def polls(self) -> bool:
        return any(spot.site.polls for spot in self.spots)


def survey(ptx: str, has_clc: bool = False) -> Survey:
    """`has_clc` is Triton's option `clc`, under which a block takes over programs that have not started yet."""
    found = Survey(list(functions(ptx)), bars_calls=bool(_BARS_CALLS.search(ptx)))
    found.has_loop = any(function.has_loop for function in found.functions)
    for function in found.functions:
        roots = dict.fromkeys([*_VARIABLE.findall(ptx), "%SP", "%SPL"], _PRIVATE)
        if function.is_entry:
            roots |= _read_parameters(function, found)
        loops = _swap_loops(function.instructions)
        scaffold = {each.start for loop in loops.values() for each in loop.scaffold}
        instructions = [each for each in function.instructions if each.start not in scaffold]
        flow, before = RegisterFlow(instructions, roots, _INDIRECT), len(found.spots)
        for instruction in instructions:
            if not function.is_entry and is_generic(instruction):
                continue  # libdevice returns results through pointers to the stack
            if loop := loops.get(instruction.start):
                found.spots += _as_one_atomic(_access(instruction, flow), loop)
            else:
                _read(instruction, flow, found)
        if function.is_entry:
            found.outlets = flow.outlets
        elif len(found.spots) > before or any(map(is_barrier, function.instructions)):
            found.no_warps = "the kernel calls a function that is not inlined"
    # Only in the compiler's own loop do all warps of a block ask for the next program, and only after the last one.
    if found.handovers and (found.no_warps or not has_clc):
        found.handovers, found.mixes_programs = [], True
    kinds = {spot.kind for spot in found.spots}
    if SpotKind.WAIT not in kinds or SpotKind.BOX not in kinds:
        found.spots = [spot for spot in found.spots if spot.kind not in (SpotKind.COMMIT, SpotKind.WAIT)]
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


def _read_parameters(entry: PtxFunction, found: Survey) -> dict[str, int]:
    roots = {}
    for position, declaration in enumerate(entry.parameters, -len(entry.parameters)):
        name, is_descriptor = declaration.split()[-1].removesuffix("[128]"), declaration.endswith("[128]")
        if position >= -_SCRATCH_PARAMETERS:
            roots[name] = _PRIVATE
        elif is_descriptor or ".ptr" in declaration:
            if is_descriptor:
                start = Instruction(entry.start, entry.start, None, (), [], None, 0)
                found.spots.append(
                    Spot(SpotKind.PARAMETER, AccessSite(Op.LOAD, 0, "", 0), start, name, len(found.parameters))
                )
            roots[name] = 4 << len(found.parameters)
            found.parameters.append(name)
        elif re.search(r"\.[usb]64\b", declaration):
            roots[name] = _INDIRECT
    return roots


def _swap_loops(instructions: list[Instruction]) -> dict[int, SwapLoop]:
    """By the start of each compare-and-swap. One that the kernel itself makes is inline asm."""
    loops, last_loads = {}, {}
    for position, swap in enumerate(instructions):
        if swap.is_inline_asm or not _may_be_global(swap):
            continue
        if swap.words[0] == "ld":
            last_loads[swap.operands[1]] = position
        elif "cas" in swap.words and (seed := last_loads.get(swap.operands[1])) is not None:
            expected = swap.operands[2]
            rest = [each for each in instructions[position + 1 : position + 9] if each.block == swap.block]
            repeat = [each for each in rest if each.words[0] == "bra" or each.operands[:1] == [expected]]
            shifts = [
                each.operands[2]
                for each in instructions[seed:position]
                if each.words[0] == "shr" and each.operands[1] == expected
            ]
            shift, size = (shifts[0], 2) if shifts else ("0", width_of(swap) // 8)
            loops[swap.start] = SwapLoop([instructions[seed], *repeat], shift, size)
    return loops


def _as_one_atomic(swap: Spot | None, loop: SwapLoop) -> list[Spot]:
    """Its record's value is the bits that it changed."""
    if swap is None:
        return []
    site = swap.site._replace(size=loop.size, zero_is_idle=True, may_lose=False)
    return [swap._replace(site=site, shift=loop.shift, seed=loop.scaffold[0])]


def _read(instruction: Instruction, flow: RegisterFlow, found: Survey) -> None:
    words, spot = instruction.words, None
    if is_barrier(instruction) and (instruction.operands != ["0"] or "sync" not in words):
        found.no_warps = "the kernel specialises its warps, or runs in clusters"
    elif _may_be_global(instruction):
        spot = _access(instruction, flow)
    elif words[:2] == ("cp", "async") and words[2] in ("ca", "cg"):
        size = int(instruction.operands[2], 0)
        spot = _addressed(SpotKind.COPY, _site(Op.LOAD, size, instruction), instruction, flow)
    elif words[0] == "cp" and "tensor" in words and not re.search("gather|scatter|im2col|prefetch", ".".join(words)):
        op = Op.ATOMIC_UPDATE if "reduce" in words else Op.STORE if "bulk_group" in words else Op.LOAD
        site = _site(op, 0, instruction)._replace(has_value=False, is_heeded=op is Op.LOAD)
        spot = _addressed(SpotKind.BOX, site._replace(is_deferred=op is not Op.LOAD), instruction, flow)
    elif words == ("cp", "async", "bulk", "commit_group"):
        spot = Spot(SpotKind.COMMIT, _site(Op.LOAD, 0, instruction), instruction)
    elif words == ("cp", "async", "bulk", "wait_group"):  # with `.read` it waits only until the source has been read
        spot = Spot(SpotKind.WAIT, _site(Op.LOAD, 0, instruction), instruction)
    elif words[:3] == ("clusterlaunchcontrol", "query_cancel", "is_canceled"):
        found.handovers.append(instruction)
    elif words[0] == "tensormap":
        kind = SpotKind.FIELD if words[1] == "replace" else SpotKind.PUBLISH
        spot = _addressed(kind, _site(Op.LOAD, 0, instruction), instruction, flow)
    elif words[0] in ("fence", "membar") and {"gl", "gpu", "sys"} & {*words} and "proxy" not in words:
        site = _site(Op.FENCE, 0, instruction)._replace(
            acquires="release" not in words, releases="acquire" not in words
        )
        spot = Spot(SpotKind.ACCESS, site, instruction)
    elif _may_touch_global(words):
        found.unseen.add(".".join(words))
    if spot:
        found.spots.append(spot)


def _may_touch_global(words: tuple[str, ...]) -> bool:
    """For an instruction that is not recorded."""
    if words[0] == "wmma" and words[1] in ("load", "store"):
        return not any(word.startswith("shared") for word in words)
    if words[0] == "cp":
        return "global" in words and "prefetch" not in words
    return words[0] in ("multimem", "discard", "suld", "sust", "sured", "tex", "tld4")


def _site(op: Op, size: int, instruction: Instruction) -> AccessSite:
    file, line = instruction.place or ("", 0)
    return AccessSite(op, size, file, line)


def _access(instruction: Instruction, flow: RegisterFlow) -> Spot | None:
    words = instruction.words
    is_atomic = bool({"relaxed", "acquire", "release"} & {*words})
    if words[0] in ("atom", "red"):
        op = Op.ATOMIC_UPDATE
    elif words[0] == "st":
        op = Op.ATOMIC_STORE if is_atomic or "volatile" in words else Op.STORE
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
        may_lose=bool({"cas", "min", "max"} & {*words}),
    )
    spot = _addressed(SpotKind.ACCESS, site, instruction, flow)
    if flow.origins(names_in(spot.address)[0]) & ~_INDIRECT == _PRIVATE:  # such as libdevice's tables
        return None
    return spot._replace(outlets=flow.outlets_of(instruction)) if op is Op.LOAD else spot


def _addressed(kind: SpotKind, site: AccessSite, instruction: Instruction, flow: RegisterFlow) -> Spot:
    brackets = [operand.strip("[] ") for operand in instruction.operands if operand.startswith("[")]
    is_to_shared = kind in (SpotKind.COPY, SpotKind.BOX) and site.op is Op.LOAD
    address = brackets[1 if is_to_shared else 0]
    origins = flow.origins(names_in(address)[0])
    parameters = origins >> 2
    owner = parameters.bit_length() - 1 if parameters.bit_count() == 1 else None
    return Spot(kind, site, instruction, address, owner, bool(origins & _INDIRECT))
