import os

import pytest
from projects import needs_gpu

from specrun.model.target import Mode, Target
from specrun.pool import hardware
from specrun.pool.fork_servers import Machine
from specrun.pool.pool import runner_count


@pytest.mark.parametrize(
    ("files", "processes"),
    [
        ({}, 64),
        ({"cpu.max": "max 100000", "memory.max": "max"}, 64),
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 4),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
        ({"memory.max": str(5 * 2**20)}, 5),
        ({"memory/memory.limit_in_bytes": "1"}, 1),
    ],
)
def test_processes_follow_a_containers_limits(tmp_path, monkeypatch, files, processes):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr("specrun.util.machine.BYTES_PER_COMPILER", 2**20)
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert hardware.processes(tmp_path) == processes


@pytest.mark.parametrize(
    ("environment", "kind", "count", "position", "changes"),
    [
        ({}, "cuda", 1, 3, {}),
        ({}, "cuda", 3, 4, {"CUDA_VISIBLE_DEVICES": "1,2,0"}),
        ({"CUDA_VISIBLE_DEVICES": "5, GPU-abc"}, "cuda", 2, 1, {"CUDA_VISIBLE_DEVICES": "GPU-abc,5"}),
        ({"CUDA_VISIBLE_DEVICES": "2,0,-1,1"}, "cuda", 2, 0, {"CUDA_VISIBLE_DEVICES": "2,0"}),
        ({}, "hip", 2, 1, {"HIP_VISIBLE_DEVICES": "1,0"}),
        ({"HIP_VISIBLE_DEVICES": "6,7", "CUDA_VISIBLE_DEVICES": "0"}, "hip", 2, 1, {"HIP_VISIBLE_DEVICES": "7,6"}),
        ({"CUDA_VISIBLE_DEVICES": "3,4"}, "hip", 2, 1, {"CUDA_VISIBLE_DEVICES": "4,3"}),
    ],
)
def test_a_runner_gets_one_of_the_visible_gpus_as_its_default(environment, kind, count, position, changes):
    assert hardware.device_first(environment, kind, count, position) == changes


@pytest.mark.parametrize(
    ("mode", "gpus", "processes", "cases", "runners"),
    [
        (Mode.GPU, 1, 16, 1, 1),
        (Mode.GPU, 1, 2, 1000, 1),
        (Mode.GPU, 8, 16, 10, 8),
        (Mode.GPU, 8, 16, 3, 3),
        (Mode.INTERPRETER, 0, 2, 1000, 2),
        (Mode.INTERPRETER, 0, 16, 5, 1),
        (Mode.COMPILE, 0, 16, 1000, 16),
    ],
)
def test_runners_use_every_gpu_and_only_the_cores_that_pay(mode, gpus, processes, cases, runners):
    assert runner_count(Machine(Target(mode, "cuda"), gpus), processes, cases) == runners


@pytest.mark.parametrize(("gigabytes", "runners"), [(0, 4), (24, 4), (80, 8)])
def test_only_a_large_gpu_is_shared_by_many_lanes(gigabytes, runners):
    assert runner_count(Machine(Target(Mode.GPU, "cuda"), 1, gigabytes * 2**30), 64, 1000) == runners


@needs_gpu
def test_the_scout_finds_what_torch_finds(project):
    script = "import torch; gpu = torch.cuda.get_device_properties(0); print(gpu.major, gpu.minor, gpu.total_memory)"
    major, minor, memory = project.command("-c", script).stdout.split()
    found = hardware.nvidia_gpus()[:1]
    assert found == ([(f"sm_{major}{minor}", int(memory))] if os.path.exists("/dev/nvidiactl") else [])
