"""A screen leaves out only records that cannot matter. The emulator runs the added PTX around a kernel written here."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import torch
from emulated_gpu.threads import Module

from specrun.backends.protocol import Launches
from specrun.backends.triton.trace import launch as planning
from specrun.backends.triton.trace import records as limits
from specrun.backends.triton.trace.binary import TracedBinary
from specrun.backends.triton.trace.ptx.rewriting import LOG_VARIABLE, rewritten
from specrun.backends.triton.trace.ptx.survey import survey
from specrun.model.change import Filling
from specrun.model.checks import Level
from specrun.model.target import GPU
from specrun.tensors.layouts import geometry
from specrun.tensors.memory import Memory

PROGRAMS, THREADS = 2, 64
COUNT = 4 * PROGRAMS * THREADS
STEPS = WIDE_LOAD, STORE, LOAD, WIDE_STORE = range(4)  # a barrier follows the second
# Each thread finds in `plan` the element for each step, or -1.
PTX = """
.address_size 64
.visible .entry k(.param .u64 .ptr x, .param .u64 .ptr plan, .param .u64 a, .param .u64 b)
{
    ld.param.b64 %rd1, [x]; ld.param.b64 %rd2, [plan];
    mov.u32 %r1, %ctaid.x; mov.u32 %r2, %tid.x; mad.lo.u32 %r3, %r1, 64, %r2;
    mad.wide.s32 %rd3, %r3, 16, %rd2;
    ld.global.v4.b32 {%r10, %r11, %r12, %r13}, [%rd3];
    setp.ge.s32 %p1, %r10, 0; mad.wide.s32 %rd4, %r10, 4, %rd1;
    @%p1 ld.global.v4.b32 {%r4, %r5, %r6, %r7}, [%rd4];
    setp.ge.s32 %p2, %r11, 0; mad.wide.s32 %rd5, %r11, 4, %rd1;
    @%p2 st.global.b32 [%rd5], %r3;
    bar.sync 0;
    setp.ge.s32 %p3, %r12, 0; mad.wide.s32 %rd6, %r12, 4, %rd1;
    @%p3 ld.global.b32 %r8, [%rd6];
    setp.ge.s32 %p4, %r13, 0; mad.wide.s32 %rd7, %r13, 4, %rd1;
    @%p4 st.global.v4.b32 [%rd7], {%r3, %r3, %r3, %r3};
    ret;
}
"""


def traced(plan, *, ptx=PTX, is_poisoned=False, before_each_run=lambda plan: None):
    """What the trace shows, and how many records each run of the launch made."""
    memory, counts = Memory(Filling()), []
    values = None if is_poisoned else torch.zeros(COUNT, dtype=torch.int32)
    x = memory.place("x", torch.int32, geometry((COUNT,), "contiguous"), torch.device("cpu"), values).tensor
    memory.blocks[0].may_be_an_input = False
    source = SimpleNamespace(signature={"x": "*i32", "plan": "*i32"})
    asm, metadata = {"ptx": ptx, "ttgir": ""}, SimpleNamespace(num_ctas=1, num_warps=THREADS // 32)
    binary = TracedBinary(SimpleNamespace(asm=asm, src=source, hash=ptx, metadata=metadata))
    launches = Launches(GPU, memory=memory, level=Level.THOROUGH, traced=True)
    module = Module(rewritten(ptx, survey(ptx)))

    def launcher(head, size):
        buffer = torch.empty(size, dtype=torch.uint8)
        buffer[: len(head)] = torch.from_numpy(head)
        module.variables[LOG_VARIABLE].view(np.int64)[0] = buffer.data_ptr()
        before_each_run(plan)
        module.launch("k", (PROGRAMS, 1, 1), THREADS, 16, [x.data_ptr(), plan.data_ptr(), 0, 0])
        counts.append(int(buffer[:8].view(torch.int64)))
        return buffer

    planning.TracedLaunch(binary, launches, (PROGRAMS, 1, 1), (x, plan)).make(launcher, lambda: 2**30)
    trace = launches.trace
    shown = {
        "races": [each.conflict()[:2] for each in trace.races],
        "barriers": [each.conflict()[:2] for each in trace.missing_barriers],
        "strays": [each.message for each in trace.strays],
        "poison": [sorted(each.offsets.tolist()) for each in trace.poison_loads.values()],
    }
    return {kind: found for kind, found in shown.items() if found}, counts


def each_to_its_own():
    return torch.arange(0, COUNT, 4, dtype=torch.int32)[:, None].repeat(1, len(STEPS))


def random_plan(chance):
    plan = each_to_its_own()
    plan[torch.from_numpy(chance.random(plan.shape) < 0.5)] = -1
    for _ in range(chance.integers(0, 4)):
        step, element = chance.choice(STEPS), int(chance.integers(COUNT + 40))
        plan[chance.integers(len(plan)), step] = element - element % 4 * (step in (WIDE_LOAD, WIDE_STORE))
    return plan


def test_on_random_launches_the_screen_changes_no_result(monkeypatch):
    seen = Counter()
    for seed in range(40):
        plan, is_poisoned = random_plan(np.random.default_rng(seed)), seed % 4 == 0
        screened, counts = traced(plan, is_poisoned=is_poisoned)
        with monkeypatch.context() as patch:
            patch.setattr(planning, "MOST_PROGRAMS", 0)
            whole, (all_records,) = traced(plan, is_poisoned=is_poisoned)
        assert screened == whole and counts[-1] < all_records, seed
        seen.update([*whole, len(counts)])
    assert seen.keys() == {"races", "barriers", "strays", "poison", 1, 2}, seen


def test_a_launch_in_which_no_warps_meet_is_made_once_and_leaves_no_record():
    plan = each_to_its_own()
    assert traced(plan) == ({}, [0])
    plan[0, LOAD] = COUNT - 1
    shown, counts = traced(plan)
    assert list(shown) == ["races"] and counts[1:] == [5]


def test_a_kernel_with_a_limit_on_its_registers_records_everything():
    plan, ptx = each_to_its_own(), PTX.replace("\n{", "\n.maxnreg 64\n{")
    assert traced(plan, ptx=ptx) == ({}, [plan.numel()])
    plan[0, LOAD] = COUNT - 1
    assert traced(plan, ptx=ptx)[0] == traced(plan)[0] != {}


def test_a_scalar_that_all_lanes_load_leaves_one_record_for_each_warp():
    plan = torch.full_like(each_to_its_own(), -1)
    plan[0, STORE], plan[:THREADS, LOAD] = 7, 7
    shown, counts = traced(plan)
    assert not shown and counts[-1] == 1 + THREADS // 32


def test_contested_cells_that_do_not_fit_are_read_in_shares(monkeypatch):
    plan = each_to_its_own()
    plan[:, LOAD] = plan[:, LOAD].flip(0)
    whole, _ = traced(plan)
    monkeypatch.setattr(limits, "MOST_RECORDS", 200)
    in_shares, counts = traced(plan)
    assert whole["races"] and in_shares == whole and len(counts) > 3


def test_a_launch_whose_addresses_change_from_run_to_run_loses_its_screen():
    """As they do where programs draw tickets. In every run, two programs store to another element."""
    elements = iter(range(COUNT))

    def move_the_race(plan):
        plan[[0, -1], STORE] = 4 * next(elements)

    shown, counts = traced(torch.full_like(each_to_its_own(), -1), before_each_run=move_the_race)
    ((element, _),) = shown["races"]
    assert (element.offset, len(counts)) == (8, 3)


# What the narrow load gives is used only by the warps that make the wide store.
IN_PLACE = PTX.replace("{%r3, %r3, %r3, %r3}", "{%r8, %r8, %r8, %r8}")


def with_a_spare_warp():
    """Each program's second warp loads what its first one does, and stores nothing."""
    plan = each_to_its_own().view(PROGRAMS, 2, 32, len(STEPS))
    plan[..., [WIDE_LOAD, STORE]] = -1
    plan[:, 1, :, LOAD], plan[:, 1, :, WIDE_STORE] = plan[:, 0, :, LOAD], -1
    return plan.view(-1, len(STEPS))


def test_loads_that_spare_warps_drop_contest_nothing():
    assert traced(with_a_spare_warp(), ptx=IN_PLACE) == ({}, [0, 0])


def test_a_warp_that_was_spare_only_in_the_first_run_is_not_left_out():
    runs = iter(range(10))

    def use_the_load(plan):
        if next(runs):
            plan[32, WIDE_STORE] = COUNT - 4

    shown, counts = traced(with_a_spare_warp(), ptx=IN_PLACE, before_each_run=use_the_load)
    assert list(shown) == ["barriers"] and len(counts) == 3
