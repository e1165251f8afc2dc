"""The GPU's recorder, tested without a GPU on buffers that one wrote: windows, shares, reading and analysis.

Each buffer holds every access of its launch. `replayed` leaves out what the windows of today's code would, as the GPU
does, and so a window that hides a fault fails here. With a Hopper GPU the same tests also run on a new recording.

The recordings also hold today's added PTX, and the emulator that runs it, to what a real GPU did.
"""

import hashlib
import json
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from checks.traced.recorded import record_traces
from checks.traced.recorded.traced_kernels import SCENARIOS
from emulated_gpu.threads import Module
from projects import REPOSITORY, needs_gpu

from specrun.backends.triton.trace import reading
from specrun.backends.triton.trace import records as limits
from specrun.backends.triton.trace.binary import TracedBinary
from specrun.backends.triton.trace.launch import TracedLaunch
from specrun.backends.triton.trace.ptx import survey as ptx_survey
from specrun.backends.triton.trace.ptx.rewriting import (
    LOG_VARIABLE,
    WINDOW_BYTES,
    WINDOWS_START,
    BufferLayout,
    is_always_recorded,
    rewritten,
    window_of,
)
from specrun.backends.triton.trace.records import RECORD, PageShare
from specrun.model.checks import Level

STALE = "the buffers are out of date: see record_traces.py"
FAULTS = {
    "spill": "race on out[384], 384 elements, ATOMICS",
    "load_past_the_end": "x: 1 element is read out of bounds, past its end",
    "load_between_rows": "x: 1 element is read out of bounds, between its elements",
    "one_tensor_twice": "race on x[128], 128 elements, ATOMICS",
    "chosen_pointer": "race on x[128], 128 elements, ATOMICS",
    "forged_pointer": "race on x[128], 128 elements, ATOMICS",
    "unwritten": "poison in work, 128 elements",
    "reload": "barrier on work[0], 128 elements, BARRIER",
    "spare_warps": "barrier on work[0], 8 elements, BARRIER",
    "locked": "race on out[0], 1024 elements, SEM",
    "scope": "race on out[0], 32 elements, ATOMICS",
    "slot": "race on count[0], 1 elements, ATOMICS",
    "bfloat16_bins": "out: 1 element is written out of bounds, past its end",
    "bfloat16_own_element": "race on out[0], 4 elements, ATOMICS",
    "flags_in_ptx": "race on data[0], 2 elements, SEM",
    "flags_by_atomic_load": "race on data[0], 2 elements, SEM",
    "flags_by_atomic_poll": "race on data[0], 2 elements, SEM",
    "volatile_flag": "race on data[0], 1 elements, SEM",
    "descriptor_and_flag": "race on data[0], 256 elements, COMPLETION",
    "descriptor_sum": "race on data[0], 256 elements, COMPLETION; barrier on data[0], 256 elements, COMPLETION",
    "descriptor_and_reload": "barrier on data[0], 256 elements, COMPLETION",
    "taken_over": "race on out[64], 192 elements, ATOMICS",
}

SAME_UNDER_ANY_SCHEDULE = [name for name in FAULTS if not re.match("locked|slot|flags|volatile", name)]


class Recording:
    def __init__(self, file):
        self.version = tuple(map(int, file.stem.removeprefix("triton-").split(".")))
        self._buffers = np.load(file)
        self._facts = json.loads(self._buffers["facts"].item())
        assert self._facts["source"] == record_traces.SOURCE_HASH, STALE

    def binary(self, name, form):
        if f"{name} {form}" not in self._facts:
            assert name in record_traces.NEED_3_9 and self.version < (3, 9), STALE
            pytest.skip("it needs Triton 3.9")
        facts = self._facts[f"{name} {form}"]
        source = SimpleNamespace(fn=SCENARIOS[name].kernel, signature=facts["signature"])
        key = hashlib.sha256(json.dumps(facts).encode()).hexdigest()
        kernel = SimpleNamespace(asm=facts["asm"], src=source, hash=key, metadata=SimpleNamespace(**facts["metadata"]))
        binary = TracedBinary(kernel)
        assert [list(spot.instruction.words) for spot in binary.survey.spots] == facts["spots"], STALE
        return binary

    def written(self, key, binary, blocks):
        """The head and the records of a buffer, with the addresses moved to these tensors."""
        head, rest = np.split(self._buffers[key], [BufferLayout.of(binary.survey).records])
        records = rest.view(RECORD)
        before = records["address"].copy()
        for block, address in zip(blocks, self._facts[key]["addresses"], strict=True):
            margin, size = (count * block.dtype.itemsize for count in (block.margin, block.geometry.span))
            records["address"][(address - margin <= before) & (before < address + size + margin)] += (
                block.address - address
            )
        return head, records

    def launch(self, name, form, binary=None):
        values, launches = record_traces.placed(name, form == "wrong", "cpu")
        return TracedLaunch(binary or self.binary(name, form), launches, (SCENARIOS[name].programs, 1, 1), values)

    def replayed(self, name, form, binary=None, free_memory=0):
        """The trace, and for each run of the launch the records that its own windows let through."""
        launch, runs = self.launch(name, form, binary), []
        written, records = self.written(f"{name} {form}", launch.binary, launch.launches.memory.blocks)

        def launcher(head, size):
            runs.append(records[passing(records, launch.binary.survey, head)])
            written.view(np.int64)[0] = len(runs[-1])
            return torch.from_numpy(np.append(written, runs[-1].view(np.uint8))[:size])

        launch.make(launcher, lambda: free_memory)
        return launch.launches.trace, runs

    def emulated(self, name, form):
        """The trace and the records of the same PTX with today's added code, and the records that the GPU wrote."""
        launch, runs = self.launch(name, form), []
        binary, values = launch.binary, launch._values
        ptx = binary.kernel.asm["ptx"]
        module, survey = Module(rewritten(ptx, ptx_survey.survey(ptx))), binary.survey
        real = self.written(f"{name} {form}", binary, launch.launches.memory.blocks)[1]
        parameters = [each.data_ptr() for each in values if torch.is_tensor(each)] + [0, 0]
        threads = 32 * SCENARIOS[name].options.get("num_warps", 4)

        def launcher(head, size):
            buffer = torch.zeros(size, dtype=torch.uint8)
            buffer[: len(head)] = torch.from_numpy(head)
            module.variables[LOG_VARIABLE].view(np.int64)[0] = buffer.data_ptr()
            module.launch(name, (SCENARIOS[name].programs, 1, 1), threads, 2**14, parameters)
            records = buffer[len(head) :].numpy().view(RECORD)[: int(buffer[:8].view(torch.int64))]
            runs.append((records.copy(), real[passing(real, survey, head)]))
            return buffer

        launch.make(launcher, lambda: 0)
        return launch.launches.trace, runs


def passing(records, survey, head):
    """What the added PTX decides for each access."""
    windows = head[WINDOWS_START : BufferLayout.of(survey).marks].view(np.int64).reshape(-1, WINDOW_BYTES // 8)
    passes = np.ones(len(records), dtype=bool)
    for number, spot in enumerate(survey.spots):
        if not is_always_recorded(spot, survey):
            start, end, first, width, *_ = windows[window_of(spot, survey)]
            addresses = records["address"][rows := records["site"] == number]
            is_outside = (addresses < start) | (addresses + spot.site.size > end)
            passes[rows] = is_outside | PageShare(first, width).holds(addresses)
    return passes


def findings(trace):
    found = [finding.message for finding in trace.strays]
    for kind, clashes in (("race", trace.races), ("barrier", trace.missing_barriers)):
        for element, count, _, _, lack in (each.conflict() for each in clashes):
            found.append(f"{kind} on {element.tensor}[{element.offset}], {count} elements, {lack.name}")
    return found + [f"poison in {key[0]}, {len(loads.offsets)} elements" for key, loads in trace.poison_loads.items()]


@pytest.fixture(scope="module", params=["3.6", "3.9", pytest.param("new", marks=needs_gpu)])
def recording(request, tmp_path_factory):
    if request.param != "new":
        return Recording(Path(__file__).with_name(f"triton-{request.param}.npz"))
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs a Hopper GPU")
    folder = tmp_path_factory.mktemp("recorded")
    subprocess.run(
        [sys.executable, "-m", record_traces.__name__, folder], cwd=REPOSITORY / "tests", check=True, timeout=300
    )
    return Recording(next(folder.glob("*.npz")))


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_right_kernel_shows_nothing(recording, name):
    trace, (records,) = recording.replayed(name, "right")
    assert len(records) and findings(trace) == []
    assert {gap.code for gap in trace.unchecked} <= ({"warps-unknown"} if "descriptor" in name else set())


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_wrong_kernel_is_traced_and_shows_its_fault(recording, name):
    # At the level standard, the guard zones are enough to show a stray atomic.
    assert recording.launch(name, "wrong").is_called_for() == (name != "bfloat16_bins")
    is_mended = "descriptor" in name and recording.version >= (3, 8)  # Triton itself waits for the store in full
    assert "; ".join(findings(recording.replayed(name, "wrong")[0])) == ("" if is_mended else FAULTS[name])


@pytest.mark.parametrize("form", ["right", "wrong"])
@pytest.mark.parametrize("name", [name for name in SCENARIOS if not name.startswith(("descriptor", "taken_over"))])
def test_the_emulator_shows_what_the_gpu_did(recording, name, form):
    trace, ((emulated, real),) = recording.emulated(name, form)
    assert "; ".join(findings(trace)) == (FAULTS[name] if form == "wrong" else "")
    if name in SAME_UNDER_ANY_SCHEDULE:
        fields = ["site", "program", "warp", "address", "moment"]
        assert sorted(emulated[fields].tolist()) == sorted(real[fields].tolist())


@pytest.mark.parametrize("form", ["right", "wrong"])
@pytest.mark.parametrize("name", SCENARIOS)
def test_sifting_loses_nothing(recording, monkeypatch, name, form):
    def summary(trace):
        return findings(trace), trace.unchecked, trace.stores

    whole = summary(recording.replayed(name, form)[0])
    monkeypatch.setattr(reading, "FEW_RECORDS", 0)
    assert summary(recording.replayed(name, form)[0]) == whole


@pytest.mark.parametrize(("form", "loads"), [("right", 0), ("wrong", 1)])
def test_of_a_tensor_that_nothing_writes_only_stray_loads_are_recorded(recording, form, loads):
    binary = recording.binary("load_past_the_end", form)
    _, (records,) = recording.replayed("load_past_the_end", form, binary)
    assert sum(not binary.survey.spots[site].site.writes for site in records["site"]) == loads


def test_a_launch_that_can_have_no_conflict_is_traced_only_at_thorough(recording):
    for name in ("unwritten", "scope"):
        launch = recording.launch(name, "right")
        assert not launch.is_called_for()
        launch.launches.level = Level.THOROUGH
        assert launch.is_called_for()


@pytest.mark.parametrize("form", ["right", "wrong"])
@pytest.mark.parametrize("name", ["spill", "locked", "reload", "descriptor_and_flag", "one_tensor_twice"])
def test_a_trace_that_does_not_fit_is_made_in_shares_and_shows_the_same(recording, monkeypatch, name, form):
    whole, (records,) = recording.replayed(name, form)
    monkeypatch.setattr(limits, "MOST_RECORDS", len(records) * 3 // 4)
    in_shares, runs = recording.replayed(name, form)
    assert len(runs) > 2 and not in_shares.too_long
    assert (findings(in_shares), in_shares.unchecked) == (findings(whole), whole.unchecked)


def test_each_share_has_the_records_that_these_tests_take_it_to_have(recording, monkeypatch):
    monkeypatch.setattr(limits, "MOST_RECORDS", 500)
    trace, runs = recording.emulated("spill", "wrong")
    fitting = [(emulated, real) for emulated, real in runs if len(real) <= 500]
    assert len(fitting) > 1 and findings(trace) == [FAULTS["spill"]]
    for emulated, real in fitting:
        assert sorted(emulated[["program", "address"]].tolist()) == sorted(real[["program", "address"]].tolist())


@pytest.mark.parametrize("name", ["scope", "slot"])
def test_what_no_share_can_part_gets_a_larger_buffer_or_is_said_to_be_too_long(recording, monkeypatch, name):
    monkeypatch.setattr(limits, "MOST_RECORDS", 3)
    short, ample = (recording.replayed(name, "wrong", free_memory=free)[0] for free in (0, 2**30))
    assert re.fullmatch(r"\d+ of its accesses are to one page of memory, or may order programs", short.too_long)
    assert not ample.too_long and findings(ample) == [FAULTS[name]]


def test_full_atomics_alone_need_no_records_however_many_they_are(recording, monkeypatch):
    monkeypatch.setattr(limits, "MOST_RECORDS", 30)
    trace, runs = recording.replayed("scope", "right")
    assert not trace.too_long and [len(each) for each in runs] == [128, 0]


def test_a_launch_that_may_wait_is_not_traced_if_only_its_plain_programs_all_fit(recording):
    launch = recording.launch("locked", "right")  # of three programs
    assert launch.may_wait() and not recording.launch("spill", "right").may_wait()
    assert [bool(launch.crowding(*rooms)) for rooms in ((3, 3), (3, 2), (2, 1))] == [False, True, False]


@pytest.mark.parametrize(
    ("instruction", "code"),
    [
        ("multimem.st.relaxed.gpu.b32 [%rd1], %r1;", "unknown-instruction"),
        ("clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 %p1, %rq1;", "programs-share-a-block"),
    ],
)
def test_what_cannot_be_followed_is_listed(recording, instruction, code):
    kernel = recording.binary("spill", "right").kernel
    kernel.asm, kernel.hash = (
        kernel.asm | {"ptx": kernel.asm["ptx"].replace("ret;", instruction + " ret;")},
        kernel.hash + code,
    )
    trace, _ = recording.replayed("spill", "right", TracedBinary(kernel))
    assert [gap.code for gap in trace.unchecked] == [code]


@pytest.mark.parametrize(
    ("ir", "forges"), [("tt.int_to_ptr %0", True), ("tt.load %0 : !tt.ptr<!tt.ptr<f32>>", True), ("tt.load %0", False)]
)
def test_a_pointer_that_is_loaded_from_a_table_may_lead_anywhere(ir, forges):
    assert TracedBinary(SimpleNamespace(asm={"ttgir": ir})).forges_pointers == forges
