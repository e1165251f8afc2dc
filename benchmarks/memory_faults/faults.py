"""Planted memory faults, each with a right twin, as plain Triton and torch.

Each fault is a function of `x`, which has the shape [ROWS, 128], and of whether to be wrong. Its kernel has its name
after an underscore. Every wrong one gives the right values if programs, and the warps of each, run in order.
"""

import torch
import triton
import triton.language as tl

ROWS = 64
REFERENCES = {}


def fault(reference):
    def register(function):
        REFERENCES[function.__name__] = reference
        return function

    return register


def counters(x, count=1):
    return torch.zeros(count, dtype=torch.int32, device=x.device)


@triton.jit
def _row():
    return tl.program_id(0) * 128 + tl.arange(0, 128)


@triton.jit
def _sum_without_an_atomic(x, out, WRONG: tl.constexpr):
    part = tl.sum(tl.load(x + _row()))
    if WRONG:
        tl.store(out, tl.load(out) + part)
    else:
        tl.atomic_add(out, part)


@fault(lambda x: x.sum())
def sum_without_an_atomic(x, wrong):
    out = x.new_zeros(())
    _sum_without_an_atomic[(ROWS,)](x, out, wrong)
    return out


@triton.jit
def _first_program_clears(x, out, WRONG: tl.constexpr):
    if WRONG and tl.program_id(0) == 0:
        tl.store(out, 0.0)
    tl.atomic_add(out, tl.sum(tl.load(x + _row())))


@fault(lambda x: x.sum())
def first_program_clears(x, wrong):
    out = x.new_zeros(())
    _first_program_clears[(ROWS,)](x, out, wrong)
    return out


@triton.jit
def _shift_in_place(source, target, n):
    tl.store(target + _row(), tl.load(source + _row() + 128, mask=_row() + 128 < n, other=0))


@fault(lambda x: torch.cat([x[1:], x.new_zeros(1, 128)]))
def shift_in_place(x, wrong):
    out = x.clone()
    _shift_in_place[(ROWS,)](out if wrong else x, out, x.numel())
    return out


@triton.jit
def _tile_spills_into_next_row(x, out, n, WRONG: tl.constexpr):
    cols = tl.arange(0, 128)
    values = tl.load(x + _row(), mask=cols < 100, other=0)
    i = tl.program_id(0) * 100 + cols
    tl.store(out + i, values, mask=i < n if WRONG else cols < 100)


@fault(lambda x: x[:, :100])
def tile_spills_into_next_row(x, wrong):
    out = x.new_empty(ROWS, 100)
    _tile_spills_into_next_row[(ROWS,)](x, out, out.numel(), wrong)
    return out


@triton.jit
def _shared_scratch(x, work, out, WRONG: tl.constexpr):
    mine = work + (0 if WRONG else tl.program_id(0) * 128)
    tl.store(mine + tl.arange(0, 128), tl.load(x + _row()))
    tl.debug_barrier()
    tl.store(out + _row(), tl.load(mine + 127 - tl.arange(0, 128)))


@fault(lambda x: x.flip(1))
def shared_scratch(x, wrong):
    out = torch.empty_like(x)
    _shared_scratch[(ROWS,)](x, torch.empty_like(x), out, wrong)
    return out


@triton.jit
def _add_under_lock(x, lock, out, EARLY: tl.constexpr, SEM: tl.constexpr, BARRIER: tl.constexpr):
    cols = tl.arange(0, 128)
    row = tl.load(x + _row())
    while tl.atomic_cas(lock, 0, 1, sem=SEM) == 1:
        pass
    total = tl.load(out + cols, volatile=True) + row
    if not EARLY:
        tl.store(out + cols, total)
    if BARRIER:
        tl.debug_barrier()
    tl.atomic_xchg(lock, 0, sem=SEM)
    if EARLY:
        tl.store(out + cols, total)


@triton.jit
def _lock_released_early(x, lock, out, WRONG: tl.constexpr):
    _add_under_lock(x, lock, out, WRONG, "acq_rel", True)


@triton.jit
def _relaxed_lock(x, lock, out, WRONG: tl.constexpr):
    if WRONG:
        _add_under_lock(x, lock, out, False, "relaxed", True)
    else:
        _add_under_lock(x, lock, out, False, "acq_rel", True)


@triton.jit
def _release_without_barrier(x, lock, out, WRONG: tl.constexpr):
    _add_under_lock(x, lock, out, False, "acq_rel", not WRONG)


def column_sums(kernel, x, wrong):
    out = x.new_zeros(128)
    kernel[(ROWS,)](x, counters(x), out, wrong)
    return out


@fault(lambda x: x.sum(0))
def lock_released_early(x, wrong):
    return column_sums(_lock_released_early, x, wrong)


@fault(lambda x: x.sum(0))
def relaxed_lock(x, wrong):
    return column_sums(_relaxed_lock, x, wrong)


@fault(lambda x: x.sum(0))
def release_without_barrier(x, wrong):
    return column_sums(_release_without_barrier, x, wrong)


@triton.jit
def _last_by_id_finishes(x, parts, arrived, out, N: tl.constexpr, WRONG: tl.constexpr):
    tl.store(parts + tl.program_id(0), tl.sum(tl.load(x + _row())))
    tl.debug_barrier()
    turn = tl.program_id(0) if WRONG else tl.atomic_add(arrived, 1)
    if turn == N - 1:
        tl.store(out, tl.sum(tl.load(parts + tl.arange(0, N), volatile=True)))


@fault(lambda x: x.sum())
def last_by_id_finishes(x, wrong):
    out = x.new_empty(())
    _last_by_id_finishes[(ROWS,)](x, x.new_zeros(ROWS), counters(x), out, ROWS, wrong)
    return out


@triton.jit
def _relaxed_arrival(x, parts, arrived, out, N: tl.constexpr, SEM: tl.constexpr):
    tl.store(parts + tl.program_id(0), tl.sum(tl.load(x + _row())))
    tl.debug_barrier()
    if tl.atomic_add(arrived, 1, sem=SEM) == N - 1:
        tl.store(out, tl.sum(tl.load(parts + tl.arange(0, N), volatile=True)))


@fault(lambda x: x.sum())
def relaxed_arrival(x, wrong):
    out = x.new_empty(())
    _relaxed_arrival[(ROWS,)](x, x.new_zeros(ROWS), counters(x), out, ROWS, "relaxed" if wrong else "acq_rel")
    return out


@triton.jit
def _reload_without_barrier(x, work, out, WRONG: tl.constexpr):
    tl.store(work + _row(), tl.load(x + _row()))
    if not WRONG:
        tl.debug_barrier()
    tl.store(out + _row(), tl.load(work + tl.program_id(0) * 128 + 127 - tl.arange(0, 128)))


@fault(lambda x: x.flip(1))
def reload_without_barrier(x, wrong):
    out = torch.empty_like(x)
    _reload_without_barrier[(ROWS,)](x, torch.zeros_like(x), out, wrong)
    return out


@triton.jit
def _overwrite_without_barrier(out, WRONG: tl.constexpr):
    tl.store(out + _row(), 0.0)
    if not WRONG:
        tl.debug_barrier()
    tl.store(out + tl.program_id(0) * 128 + 100, 1.0)


@fault(lambda x: (torch.arange(128, device=x.device) == 100).to(x.dtype).expand_as(x))
def overwrite_without_barrier(x, wrong):
    out = torch.empty_like(x)
    _overwrite_without_barrier[(ROWS,)](out, wrong)
    return out


@triton.jit
def _reverse_in_place(x, WRONG: tl.constexpr):
    values = tl.load(x + tl.program_id(0) * 128 + 127 - tl.arange(0, 128))
    if not WRONG:
        tl.debug_barrier()
    tl.store(x + _row(), values)


@fault(lambda x: x.flip(1))
def reverse_in_place(x, wrong):
    out = x.clone()
    _reverse_in_place[(ROWS,)](out, wrong)
    return out


@triton.jit
def _discarded_load_past_end(x, out, n, WRONG: tl.constexpr):
    values = tl.load(x + _row()) if WRONG else tl.load(x + _row(), mask=_row() < n)
    tl.store(out + _row(), tl.where(_row() < n, values, 0))


@fault(lambda x: x.flatten()[:-28])
def discarded_load_past_end(x, wrong):
    x, out = x.flatten()[:-28].clone(), x.new_empty(x.numel())
    _discarded_load_past_end[(ROWS,)](x, out, x.numel(), wrong)
    return out[:-28]


@triton.jit
def _store_past_end(x, out, n, WRONG: tl.constexpr):
    tl.store(out + _row(), tl.load(x + _row()), mask=_row() <= n if WRONG else _row() < n)


@fault(lambda x: x.flatten()[:-28])
def store_past_end(x, wrong):
    out = x.new_empty(x.numel() - 28)
    _store_past_end[(ROWS,)](x, out, out.numel(), wrong)
    return out


@triton.jit
def _load_between_rows(x, out, WRONG: tl.constexpr):
    cols = tl.arange(0, 128)
    is_last = tl.program_id(0) == tl.num_programs(0) - 1
    values = tl.load(x + _row(), mask=(cols < 100) | ~is_last if WRONG else cols < 100)
    tl.store(out + tl.program_id(0) * 100 + cols, values, mask=cols < 100)


@fault(lambda x: x[:, :100])
def load_between_rows(x, wrong):
    padded = torch.empty_strided((ROWS, 100), (128, 1), device=x.device).copy_(x[:, :100])
    out = x.new_empty(ROWS, 100)
    _load_between_rows[(ROWS,)](padded, out, wrong)
    return out


@triton.jit
def _input_borrowed(x, out, WRONG: tl.constexpr):
    values = tl.load(x + _row())
    if WRONG:
        tl.store(x + _row(), values + 1)
    tl.store(out + _row(), values + 1)
    if WRONG:
        tl.store(x + _row(), values)


@fault(lambda x: x + 1)
def input_borrowed(x, wrong):
    out = torch.empty_like(x)
    _input_borrowed[(ROWS,)](x, out, wrong)
    return out


@triton.jit
def _discarded_unwritten_load(x, out, accumulate, WRONG: tl.constexpr):
    before = tl.load(out + _row()) if WRONG else tl.load(out + _row(), mask=accumulate != 0)
    tl.store(out + _row(), tl.load(x + _row()) + tl.where(accumulate != 0, before, 0))


@fault(lambda x: x)
def discarded_unwritten_load(x, wrong):
    out = torch.empty_like(x)
    _discarded_unwritten_load[(ROWS,)](x, out, 0, wrong)
    return out
