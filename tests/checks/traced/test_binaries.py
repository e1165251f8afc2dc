"""Traced kernels assemble, and record every access. It needs no GPU, and holds for each Triton."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from projects import triton_version

# The role, the operation, its bytes, and the position of its tensor among the kernel's.
ACCESSES = {
    "widths": {"access load 16 of 0", "access store 8 of 1", "access load 8 of 3", "access store 1 of 2"},
    "locked": {
        "access atomic_update 4 of 0 acquires polls",
        "access load 4 of 1 is_volatile polls",
        "access store 4 of 1",
        "access atomic_update 4 of 0 is_local",
    },
    "vector_atomics": {
        "access atomic_update 16 of 1 acquires releases polls",
        "access atomic_update 8 of 0 releases",
    },
    "binned": {"access load 16 of 0", "access atomic_update 8 of 1", "access store 4 of 2"},
    "pipelined": {"copy load 16 of 0", "access store 4 of 1"},
    "descriptors": {"box load 0 of 1", "box store 0 of none", "box atomic_update 0 of none"},
    "foreign": {"access load 8 of 0", "access store 8 of 0", "access atomic_load 4 of 1 acquires"},
    "calling": {"access load 4 of 0", "access store 4 of none"},
    "with_wgmma": {"access load 16 of 1", "access store 4 of 0"},
    "volatile_flag": {"access atomic_store 4 of 0"},
}
# Below sm_90 each is a loop of a load and a compare-and-swap of four bytes.
SUMS = {"access atomic_update 2 of 0", "access atomic_update 2 of 0 polls", "access store 4 of 1"}
ACCESSES |= {f"bfloat16_sums on {sm}": SUMS for sm in (75, 80, 89, 90)} | {"few_registers": ACCESSES["widths"]}


def assemble(*options):
    script = Path(__file__).with_name("assemble_binaries.py")
    done = subprocess.run([sys.executable, script, *options], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def binaries():
    return assemble()


@pytest.mark.parametrize("kernel", ACCESSES)
def test_each_access_is_recorded(binaries, kernel):
    assert binaries[kernel]["accesses"].keys() == ACCESSES[kernel]
    assert binaries[kernel]["unseen"] == []


def test_each_access_has_its_own_line(binaries):
    calls = ["tl.atomic_cas(", "tl.load(", "tl.store(", "tl.atomic_xchg("]
    assert all(call in line for call, line in zip(calls, binaries["locked"]["lines"], strict=True))


def test_barriers_are_counted_unless_a_function_makes_accesses(binaries):
    assert [name for name, binary in binaries.items() if not binary["has_warps"] and "taken_over" not in name] == [
        "calling"
    ]


def test_only_a_kernel_with_a_limit_on_its_registers_records_without_a_call(binaries):
    assert [name for name, binary in binaries.items() if not binary["by_call"]] == ["few_registers"]


def test_one_program_is_traced_only_if_it_touches_a_tensor_twice(binaries):
    assert binaries["locked"]["conflicts_alone"]
    assert not binaries["widths"]["conflicts_alone"]
    assert not binaries["vector_atomics"]["conflicts_alone"]


def test_atomics_alone_are_traced_only_if_their_scope_is_one_program(binaries):
    assert binaries["local_sum"]["conflicts_with_others"]
    assert not binaries["vector_atomics"]["conflicts_with_others"]


def test_a_kernel_whose_only_write_cannot_be_followed_is_traced_to_say_so(binaries):
    (unseen,) = binaries["scattered"]["unseen"]
    assert "scatter" in unseen and not binaries["scattered"]["accesses"]
    assert binaries["scattered"]["conflicts_alone"]


def test_a_wait_for_the_source_alone_completes_no_store(binaries):
    assert binaries["descriptors"]["waits_in_full"] == (triton_version() >= (3, 8))


@pytest.mark.skipif(triton_version() < (3, 9), reason="it has no option clc")
def test_a_block_that_takes_over_programs_is_followed_or_said_not_to_be(binaries):
    plain, specialised = binaries["taken_over"], binaries["specialised_and_taken_over"]
    assert (plain["handovers"], plain["mixes_programs"]) == (1, False)
    assert (specialised["handovers"], specialised["mixes_programs"]) == (0, True)


def test_a_kernel_that_was_cached_under_a_newer_ptxas_is_traced(monkeypatch, tmp_path):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    assert assemble("--newer-ptx") is True
