"""The PTX that follows an access: it decides whether a record is wanted, and appends one to the buffer.

`rewriting` explains the buffer and the registers. Each piece ends the block that was opened before the access.
`start` is the offset of the first record, and `window` that of the spot's window.
"""

from specrun.backends.triton.trace.records import MOST_WARPS, PAGE_HASH, PAGE_SHIFT, RECORD

_WRITES = 2**31  # the top bit in each half of a screen's cell
_SHARE = f"""
ld.global.nc.v2.u64 {{{{~y, ~z}}}}, [{{window}}+16]; shr.u64 ~x, ~at, {PAGE_SHIFT}; cvt.u32.u64 ~a, ~x;
cvt.u32.u64 ~b, ~y; mul.lo.u32 ~a, ~a, {PAGE_HASH}; sub.u32 ~a, ~a, ~b; cvt.u64.u32 ~x, ~a;
setp.ge.and.u64 ~skip, ~x, ~z, ~inside; not.pred ~skip, ~skip; and.pred ~on, ~on, ~skip;
"""
# Each lane loads its own copy of a scalar. To the analysis that is one access, so only the first lane records it.
_ONE_LANE = """
mad.lo.u64 ~x, ~moment, 0x14057B7EF767814F, ~at; selp.b64 ~x, ~x, 0, ~on;
activemask.b32 ~a; match.all.sync.b64 ~b, ~x, ~a; mov.b32 ~a, %lanemask_lt; and.b32 ~a, ~a, ~b;
setp.eq.u32 ~skip, ~writes, 0; setp.ne.and.u32 ~skip, ~a, 0, ~skip;
not.pred ~skip, ~skip; and.pred ~on, ~on, ~skip;
"""
# `screen` explains the idea. The four parts find the cell, leave out a spare warp's load, update the cell, and choose.
_SCREEN = f"""
ld.global.nc.v2.u64 {{~y, ~z}}, [~window+32];
setp.ne.and.u64 ~screened, ~y, 0, ~inside; and.pred ~screened, ~screened, ~on;
cvt.u32.u64 ~a, ~z; shr.u64 ~x, ~at, ~a; mad.lo.u64 ~x, ~x, 8, ~y; shr.u32 ~a, ~warp, 16;

ld.global.nc.u64 ~y, [~window+56]; setp.ne.and.u64 ~skip, ~y, 0, ~screened;
mad.lo.u32 ~b, ~number, {MOST_WARPS}, ~a; cvt.u64.u32 ~z, ~b; add.s64 ~y, ~y, ~z;
mov.b32 ~b, 1; @~skip ld.global.nc.u8 ~b, [~y]; setp.ne.and.u32 ~on, ~b, 0, ~on; and.pred ~screened, ~screened, ~on;

mad.lo.u32 ~a, ~program, {MOST_WARPS}, ~a; xor.b32 ~b, ~a, {_WRITES - 1};
or.b32 ~a, ~a, ~writes; or.b32 ~b, ~b, ~writes; mov.b64 ~z, {{~a, ~b}};
mov.b64 ~y, 0; @~screened atom.global.or.b64 ~y, [~x], ~z;
or.b64 ~z, ~z, ~y; mov.b64 {{~a, ~b}}, ~z; and.b32 ~a, ~a, ~b; setp.gt.u32 ~contested, ~a, {_WRITES};
setp.ne.and.u64 ~changed, ~y, ~z, ~contested; @~changed st.global.u8 [~log+8], 1;

xor.pred ~contested, ~contested, ~changed;
ld.global.nc.u32 ~a, [~window+48]; setp.gt.or.u32 ~contested, ~a, ~writes, ~contested;
not.pred ~skip, ~screened; or.pred ~skip, ~skip, ~contested; and.pred ~on, ~on, ~skip;
"""
_APPEND = """
mov.b64 ~x, 0; @~on atom.global.add.u64 ~x, [~log], 1; cvt.u32.u64 ~a, ~x;
ld.global.nc.u64 ~y, [~log+64]; setp.lt.and.u64 ~on, ~x, ~y, ~on;
mad.lo.u64 ~x, ~x, {record}, ~log; or.b32 ~b, ~warp, {number};
@~on st.global.v2.b64 [~x+{start}], {{~at, ~moment}}; @~on st.global.v2.b64 [~x+{start}+16], {{~low, ~high}};
@~on st.global.v4.b32 [~x+{start}+32], {{~program, ~began, ~a, ~b}}; }}
"""
# The spots share one function, since ptxas's time grows faster than a kernel's length. `~spot` has the spot's number
# and `_WRITES`; `~wanted` is 0 if it is masked, 1 inside its window and 2 outside.
_FUNCTION_START = f"""
.func specrun_record(.reg .b64 ~log, .reg .b64 ~window, .reg .b64 ~at, .reg .b64 ~low, .reg .b64 ~high,
.reg .b64 ~moment, .reg .b32 ~program, .reg .b32 ~warp, .reg .b32 ~spot, .reg .b32 ~began, .reg .b32 ~wanted) {{
{{ .reg .pred ~on, ~skip, ~inside, ~screened, ~contested, ~changed; .reg .b64 ~x, ~y, ~z;
.reg .b32 ~a, ~b, ~number, ~writes;
setp.ne.u32 ~on, ~wanted, 0; setp.eq.u32 ~inside, ~wanted, 1;
and.b32 ~writes, ~spot, {_WRITES}; xor.b32 ~number, ~spot, ~writes;
"""
_CALL = """
add.s64 ~x, ~log, {window}; mov.b32 ~a, {spot}; selp.b32 ~b, 1, 2, ~inside; selp.b32 ~b, ~b, 0, ~on;
call specrun_record, (~log, ~x, ~at, ~low, ~high, ~moment, ~program, ~warp, ~a, ~began, ~b); }}
"""


def always(number: int | str, start: int) -> str:
    return _APPEND.format(record=RECORD.itemsize, number=number, start=start)


def if_in_the_share(number: int, start: int, window: int) -> str:
    return _SHARE.format(window=f"~log+{window}") + always(number, start)


def by_a_call(number: int, writes: bool, window: int) -> str:
    return _CALL.format(window=window, spot=number | _WRITES * writes)


def function(start: int) -> str:
    """The one that `by_a_call` calls."""
    return _FUNCTION_START + _ONE_LANE + _SHARE.format(window="~window") + _SCREEN + always("~number", start) + "ret; }"
