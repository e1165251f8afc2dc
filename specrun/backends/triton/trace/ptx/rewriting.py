"""Adds to a kernel's PTX the code that records its accesses, and that withholds those which stray.

The idea. The trace is of the very PTX that Triton made, so it sees what the compiler did: which warp makes each access,
how wide it is, and where the barriers are. Around each instruction that the survey lists (a "spot") goes code that
works out the address and the value, decides whether the access is wanted, and appends a record to one buffer:

    the count of records, which is also the clock; whether a contested cell changed; a sink; how many records fit;
        each thread's patience; some zeros
    a window for each parameter, and one for any other address: its start, its end, the `PageShare` to be recorded,
        and its `Screen`
    for each outlet, a byte for each warp that passed it
    the records

The buffer's address is in the variable `LOG_VARIABLE`, and the host fills in the room and the windows. So nothing of a
launch is in the binary, which can be cached.

Each thread keeps its program, its warp and its `moment` in registers. A moment counts barriers in its upper half and
the spots since the last barrier in its lower half. It is the program order that the analysis goes by.

The invariants:

1. A kernel that stays inside its windows computes what it did before. Its instructions stay in order; the added code
   has registers of its own, writes only to the buffer and the screens, and has no branch, barrier or fence.
2. An access outside its window is always recorded, and is withheld: a load goes to the zeros, and a write to the sink.
   But a thread may loop until such a load gives something else. So once its patience is spent, its loads are made.
3. Inside its window, an access is recorded if its page is in the share, and the window's screen lets it through. Both
   choose by address, so two accesses that conflict are recorded both or neither. An access that can order two programs
   is recorded whatever the share, if the kernel polls at all: a missing one would show a race that is none.
4. A record takes its time after its access, and an atomic write also reads the clock before. So if a read saw a
   write, the write's `began` is not after the read's `time`.
5. Waiting leaves few records. A poll or a fence is left out if its thread has seen nothing new and made no other access
   since the last time that it passed there.
6. The count goes on when the buffer is full, so the host learns how small a share would fit.
"""

import re
from typing import NamedTuple

from specrun.backends.triton.trace.ptx import appending
from specrun.backends.triton.trace.ptx.survey import Spot, SpotKind, Survey, is_barrier, is_generic, width_of
from specrun.backends.triton.trace.ptx.syntax import Instruction, items_of
from specrun.backends.triton.trace.records import EPOCH_SHIFT, MOST_WARPS, Op

LOG_VARIABLE = "specrun_log"
WINDOW_BYTES = 64
WINDOWS_START = 128  # apart from the count, which changes all the time
_SINK, _ZEROS = 32, 96  # each has room for the widest access, of 32 bytes

# All added registers start with `~`, which becomes a prefix that no kernel uses. `~polls` counts a thread's recorded
# polls, `~fenced` is that count at its last acquiring fence, and `~work` counts its other accesses. Around a spot,
# `~at` is the address to record, `~to` the address that the instruction gets, and `~on` whether to record.
_PROLOGUE = """
.reg .b64 ~log, ~marks, ~moment, ~work, ~polls, ~fenced; .reg .b32 ~program, ~warp, ~lane, ~patience;
{{ .reg .b32 ~a, ~b; .reg .b64 ~c;
ld.global.u64 ~log, [{variable}]; ld.global.nc.u32 ~patience, [~log+72];
mov.b64 ~moment, 0; mov.b64 ~work, 1; mov.b64 ~polls, 0; mov.b64 ~fenced, 0;
mov.b32 ~program, %ctaid.z;
mov.b32 ~a, %nctaid.y; mov.b32 ~b, %ctaid.y; mad.lo.u32 ~program, ~program, ~a, ~b;
mov.b32 ~a, %nctaid.x; mov.b32 ~b, %ctaid.x; mad.lo.u32 ~program, ~program, ~a, ~b;
mov.b32 ~a, %tid.x; and.b32 ~lane, ~a, 31; shr.u32 ~a, ~a, 5; shl.b32 ~warp, ~a, 16;
cvt.u64.u32 ~c, ~a; add.s64 ~marks, ~log, ~c; }}
"""
_OPEN = "{ .reg .pred ~on, ~skip, ~inside; .reg .b64 ~at, ~to, ~low, ~high, ~x, ~y, ~z; .reg .b32 ~began, ~a, ~b;"
_BEGIN = "mov.b64 ~low, 0; mov.b64 ~high, 0; mov.b32 ~began, 0; add.s64 ~moment, ~moment, 1;"
_WINDOW = """
ld.global.nc.v2.u64 {{~x, ~y}}, [~log+{window}]; sub.s64 ~y, ~y, {size};
setp.ge.s64 ~inside, {last}, ~x; setp.le.and.s64 ~inside, ~at, ~y, ~inside;
not.pred ~skip, ~inside; and.pred ~skip, ~skip, ~on;
"""
_UNLESS_WAITING = "@~skip sub.s32 ~patience, ~patience, 1; setp.ge.and.s32 ~skip, ~patience, 0, ~skip;"
# A poll that sees what it saw last time, with no other access in between, is a spinning lock's.
_ONLY_NEWS = """
mad.lo.u64 ~x, {result}, 0x2545F4914F6CDD1D, ~at; mad.lo.u64 ~x, ~work, 0x14057B7EF767814F, ~x;
mov.pred ~skip, ~on; setp.ne.and.u64 ~on, ~x, ~seen{number}, ~on; @~skip mov.b64 ~seen{number}, ~x;
"""
# One lane records a fence for all that pass it together. But a fence acquires only what its own thread has read, and
# lanes that wait for different flags see them at different times: so each lane with a new poll records it too.
_FENCING_LANES = """
activemask.b32 ~a; mov.b32 ~b, %lanemask_lt; and.b32 ~a, ~a, ~b; setp.eq.u32 ~skip, ~a, 0;
setp.ne.or.u64 ~skip, ~polls, ~fenced, ~skip; and.pred ~on, ~on, ~skip;
"""
# The block goes on as the program that it has taken over. Triton asks only for the ids that the kernel uses.
_HANDOVER = """
{{ .reg .b32 ~a, ~b;
@{taken} clusterlaunchcontrol.query_cancel.get_first_ctaid::z.b32.b128 ~program, {answer};
@{taken} clusterlaunchcontrol.query_cancel.get_first_ctaid::y.b32.b128 ~b, {answer};
mov.b32 ~a, %nctaid.y; @{taken} mad.lo.u32 ~program, ~program, ~a, ~b;
@{taken} clusterlaunchcontrol.query_cancel.get_first_ctaid::x.b32.b128 ~b, {answer};
mov.b32 ~a, %nctaid.x; @{taken} mad.lo.u32 ~program, ~program, ~a, ~b;
@{taken} mov.b64 ~moment, 0; add.s64 ~work, ~work, 1; }}
"""
_BRACKETS = re.compile(r"\[[^\]]*\]")
_WORK = "add.s64 ~work, ~work, 1;"
_NEXT_EPOCH = f"or.b64 ~moment, ~moment, {2**EPOCH_SHIFT - 1}; add.s64 ~moment, ~moment, 1;"


class BufferLayout(NamedTuple):
    """Offsets in the buffer."""

    marks: int
    records: int
    has_changed: int = 8  # not zero if a contested cell of a screen has changed
    room: int = 64  # how many records fit
    patience: int = 72  # how many loads of one thread are withheld

    @classmethod
    def of(cls, survey: Survey) -> "BufferLayout":
        marks = WINDOWS_START + WINDOW_BYTES * (len(survey.parameters) + 1)
        return cls(marks, marks + MOST_WARPS * len(survey.outlets))


def rewritten(ptx: str, survey: Survey) -> str:
    layout = BufferLayout.of(survey)
    seen = "".join(
        f".reg .b64 ~seen{number}; mov.b64 ~seen{number}, 0;\n"
        for number, spot in enumerate(survey.spots)
        if _may_spin(spot)
    )
    # By position; at one position, what follows an instruction comes before what precedes the next.
    additions = [(each.start, 0, _PROLOGUE.format(variable=LOG_VARIABLE) + seen) for each in survey.functions]
    for function in survey.functions:
        additions += [(each.end, 0, _NEXT_EPOCH) for each in function.instructions if is_barrier(each)]
    additions += [(each.end, 0, _handover(each)) for each in survey.handovers]
    for number, outlet in enumerate(survey.outlets):
        guard = f"@{outlet.guard} " if outlet.guard else ""
        additions.append((outlet.start, 1, f"{guard}st.global.u8 [~marks+{layout.marks + MOST_WARPS * number}], 1;\n"))
    replaced: dict[int, int] = {}  # the start and the end of each address that gives way to `~to`
    for number, spot in enumerate(survey.spots):
        before, after = _recording(spot, number, survey)
        after += _appending(spot, number, survey)
        if spot.kind is SpotKind.PARAMETER:
            additions.append((spot.instruction.start, 2, before + after))
            continue
        surrounded = [(spot.instruction, before, after)]
        if spot.seed:
            surrounded.append((spot.seed, _before_seed(spot, spot.seed, survey), "}"))
        for instruction, before, after in surrounded:
            additions += [(instruction.start, 2, before), (instruction.end, 0, after)]
            if window_of(spot, survey) is not None:
                *_, address = _BRACKETS.finditer(ptx, instruction.start, instruction.end)
                additions.append((address.start(), 0, "[~to]"))
                replaced[address.start()] = address.end()
    pieces, done = [], 0
    for position, _, code in sorted(additions, key=lambda addition: addition[:2]):
        pieces += [ptx[done:position], _with_prefix(code)]
        done = replaced.get(position, position)
    text = "".join([*pieces, ptx[done:]])
    declarations = f"\n.visible .global .align 8 .u64 {LOG_VARIABLE};"
    if not survey.bars_calls:
        declarations += _with_prefix(appending.function(layout.records))
    return text.replace(".address_size 64", f".address_size 64{declarations}", 1)


def _with_prefix(code: str) -> str:
    return code.replace("~", "%specrun_")


def _handover(query: Instruction) -> str:
    taken, answer = query.operands
    return _HANDOVER.format(taken=taken, answer=answer)


def _appending(spot: Spot, number: int, survey: Survey) -> str:
    """The code that adds the spot's record to the buffer."""
    start = BufferLayout.of(survey).records
    if is_always_recorded(spot, survey):
        return appending.always(number, start)
    if survey.bars_calls:
        return appending.if_in_the_share(number, start, _window_offset(spot, survey))
    return appending.by_a_call(number, spot.site.writes, _window_offset(spot, survey))


def window_of(spot: Spot, survey: Survey) -> int | None:
    """The position of the window that its accesses must stay in; None if it has no address of its own."""
    if spot.kind not in (SpotKind.ACCESS, SpotKind.COPY) or spot.site.op is Op.FENCE:
        return None
    return len(survey.parameters) if spot.owner is None else spot.owner


def is_always_recorded(spot: Spot, survey: Survey) -> bool:
    return window_of(spot, survey) is None or (spot.site.can_order and survey.polls)


def _window_offset(spot: Spot, survey: Survey) -> int:
    return WINDOWS_START + WINDOW_BYTES * (window_of(spot, survey) or 0)


def _withholding(spot: Spot, survey: Survey) -> str:
    """Sets `~inside`, and leads `~to` away if the access strays."""
    site = spot.site
    code = _WINDOW.format(window=_window_offset(spot, survey), size=site.size, last="~at")
    if site.op is Op.LOAD or site.polls:
        code += _UNLESS_WAITING
    return f"{code} @~skip add.s64 ~to, ~log, {_SINK if site.writes else _ZEROS};\n"


def _before_seed(swap: Spot, seed: Instruction, survey: Survey) -> str:
    """The load that begins a `SwapLoop` is of a whole word. It is made if any byte of that lies inside."""
    window = _WINDOW.format(window=_window_offset(swap, survey), size=1, last="~z")
    return f"""{_OPEN} mov.b32 ~began, 0; {_guard(seed.guard)} {_address(swap.address)}
add.s64 ~z, ~at, {width_of(seed) // 8 - 1}; {window} @~skip add.s64 ~to, ~log, {_ZEROS};
"""


def _address(operand: str) -> str:
    base, _, offset = operand.partition(",")[0].partition("+")
    return f"{_widened('~at', base.strip())} add.s64 ~at, ~at, {offset or 0}; mov.b64 ~to, ~at;\n"


def _may_spin(spot: Spot) -> bool:
    return spot.kind is SpotKind.ACCESS and (spot.site.op is Op.FENCE or (spot.site.polls and spot.site.has_value))


def _recording(spot: Spot, number: int, survey: Survey) -> tuple[str, str]:
    """The code before the instruction, and after it."""
    operands, site = spot.instruction.operands, spot.site
    before = f"{_OPEN}\n{_BEGIN} {_guard(spot.instruction.guard)}\n"
    if spot.kind is SpotKind.PARAMETER:
        return before, f"mov.b64 ~at, {spot.address}; cvta.param.u64 ~at, ~at; {_first_lane('~warp')}"
    if spot.kind in (SpotKind.COMMIT, SpotKind.WAIT):
        return before + "mov.b64 ~at, 0;", "" if spot.instruction.guard else _first_lane()
    before += _address(spot.address)
    if spot.kind is SpotKind.FIELD:
        return before, _widened("~low", operands[-1])
    if spot.kind is SpotKind.PUBLISH:
        return before, _widened("~low", operands[1].strip("[] ").partition("+")[0].strip()) + _first_lane()
    if spot.kind is SpotKind.BOX:
        coordinates = items_of(spot.address.partition(",")[2])
        fifth = "".join(f"mov.b32 ~began, {each};" for each in coordinates[4:])
        return before, _packed(coordinates[:4], 32) + fifth + _WORK
    if site.op is Op.FENCE:
        after = ("" if spot.instruction.guard else _FENCING_LANES) + _ONLY_NEWS.format(result="~polls", number=number)
        return before, after + ("@~on mov.b64 ~fenced, ~polls;" if site.acquires else "")

    if is_generic(spot.instruction):
        before += "isspacep.global ~skip, ~at; and.pred ~on, ~on, ~skip;\n"
    after = ""
    if spot.kind is SpotKind.COPY:
        unmasked, after = _copied(spot)
        before += unmasked
    if spot.shift is not None:  # the element's own address
        before += f"mov.b32 ~a, {spot.shift}; shr.u32 ~b, ~a, 3; cvt.u64.u32 ~x, ~b; add.s64 ~at, ~at, ~x;\n"
    before += _withholding(spot, survey)
    if site.op in (Op.ATOMIC_STORE, Op.ATOMIC_UPDATE):
        before += "@~on ld.volatile.global.u32 ~began, [~log];\n"
    if spot.shift is not None:
        after += _swapped(spot)
    elif spot.kind is SpotKind.ACCESS and site.has_value:
        width, position = width_of(spot.instruction), 2 if spot.instruction.words[0] == "atom" else 1
        if site.op in (Op.LOAD, Op.ATOMIC_LOAD):
            after += _packed(items_of(operands[0]), width)
        else:
            before += _packed(items_of(operands[position + 1 if "cas" in spot.instruction.words else position]), width)
    if _may_spin(spot):
        result = _packed(items_of(operands[0]), width_of(spot.instruction), ("~z", "~x"))
        after += f"mov.b64 ~z, 0; mov.b64 ~x, 0; {result} mad.lo.u64 ~z, ~x, 0x100000001B3, ~z;"
        after += _ONLY_NEWS.format(result="~z", number=number)
    return before, after + ("@~on add.s64 ~polls, ~polls, 1;" if site.polls else _WORK)


def _swapped(spot: Spot) -> str:
    """Of the turns of a `SwapLoop`, only the one that succeeds is recorded and takes a moment."""
    found, _, expected, new = spot.instruction.operands[:4]
    width = width_of(spot.instruction)
    return f"""
setp.ne.b{width} ~skip, {found}, {expected}; @~skip sub.s64 ~moment, ~moment, 1;
not.pred ~skip, ~skip; and.pred ~on, ~on, ~skip;
{_packed([expected], width)} mov.b64 ~x, 0; {_packed([new], width, ("~x",))} xor.b64 ~low, ~low, ~x;
mov.b32 ~a, {spot.shift}; shr.u64 ~low, ~low, ~a;
"""


def _guard(guard: str | None) -> str:
    if guard is None:
        return "setp.eq.u32 ~on, ~began, 0;"
    return f"not.pred ~on, {guard[1:]};" if guard.startswith("!") else f"mov.pred ~on, {guard};"


def _first_lane(*also_zero: str) -> str:
    return "".join(f"setp.eq.and.u32 ~on, {register}, 0, ~on;" for register in ("~lane", *also_zero))


def _widened(target: str, value: str) -> str:
    is_narrow = re.fullmatch(r"%r\d+", value)
    return f"cvt.u64.u32 {target}, {value};" if is_narrow else f"mov.b64 {target}, {value};"


def _packed(items: list[str], width: int, words: tuple[str, ...] = ("~low", "~high")) -> str:
    """A register may be wider than the item in it."""
    code = ""
    for position, item in enumerate(items):
        word, shift = words[position * width // 64], position * width % 64
        if item == "_":
            continue
        if width == 64:
            code += f"mov.b64 {word}, {item};\n"
        elif width == 32 and not item.startswith("%rd"):
            code += f"mov.b32 ~a, {item}; cvt.u64.u32 ~y, ~a; bfi.b64 {word}, ~y, {word}, {shift}, 32;\n"
        else:
            code += f"cvt.u64.u{width} ~y, {item}; bfi.b64 {word}, ~y, {word}, {shift}, {width};\n"
    return code


def _copied(spot: Spot) -> tuple[str, str]:
    """A masked copy reads no bytes. The value never reaches a register, so it is loaded once more."""
    masks = [each for each in spot.instruction.operands[3:] if not each.startswith("%rd")]  # that is a cache policy
    code = "".join(f"mov.b32 ~a, {mask}; setp.ne.and.u32 ~on, ~a, 0, ~on;" for mask in masks)
    load = {4: "u32 ~low", 8: "u64 ~low", 16: "v2.u64 {~low, ~high}"}[spot.site.size]
    return code, f"@~on ld.global.{load}, [~to];\n"
