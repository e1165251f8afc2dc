"""Traced kernels assemble for cuda:90, and record every access. It needs no GPU, and holds for each Triton."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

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
    "pipelined": {"copy load 16 of 0", "access store 4 of 1"},
    "descriptors": {"box load 0 of 1", "box store 0 of none", "box atomic_update 0 of none"},
    "foreign": {"access load 8 of 0", "access store 8 of 0", "access atomic_load 4 of 1 acquires"},
    "calling": {"access load 4 of 0", "access store 4 of none"},
    "unrolled": {"access load 4 of 0", "access store 4 of 1"},
}


def assemble(*options):
    script = Path(__file__).with_name("assemble_twins.py")
    done = subprocess.run([sys.executable, script, *options], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def twins():
    return assemble()


@pytest.mark.parametrize("kernel", ACCESSES)
def test_each_access_is_recorded(twins, kernel):
    assert twins[kernel]["accesses"].keys() == ACCESSES[kernel]
    assert twins[kernel]["unseen"] == []


def test_barriers_are_counted_unless_a_function_makes_accesses(twins):
    assert [name for name, twin in twins.items() if not twin["has_warps"]] == ["calling"]


def test_only_a_long_kernel_without_wgmma_records_through_a_function(twins):
    assert [name for name, twin in twins.items() if twin["by_call"]] == ["unrolled"]


def test_one_program_is_traced_only_if_it_touches_a_tensor_twice(twins):
    assert twins["locked"]["conflicts_alone"]
    assert not twins["widths"]["conflicts_alone"]
    assert not twins["vector_atomics"]["conflicts_alone"]


def test_a_kernel_that_was_cached_under_a_newer_ptxas_is_traced(monkeypatch, tmp_path):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    assert assemble("--newer-ptx") is True
