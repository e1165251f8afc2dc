"""The cores, memory and GPUs that this process may really use."""

import math
import os
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

BYTES_PER_COMPILER = 2**29
_CGROUP = Path("/sys/fs/cgroup")


def cores(cgroup: Path = _CGROUP) -> int:
    """A container often shows all of the machine's cores, but is allowed the time of a few."""
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = _numbers(cgroup / "cpu.max") or _numbers(cgroup / "cpu/cpu.cfs_quota_us", cgroup / "cpu/cpu.cfs_period_us")
    return min(visible, math.ceil(quota[0] / quota[1])) if len(quota) == 2 and quota[0] > 0 else visible


def free_memory(cgroup: Path = _CGROUP) -> float:
    amounts: list[float] = [math.inf]
    with suppress(OSError, IndexError):
        amounts.append(1024 * int(Path("/proc/meminfo").read_text().partition("MemAvailable:")[2].split()[0]))
    # Against the limit alone: a group's usage counts file caches, which give way.
    amounts += _numbers(cgroup / "memory.max") or _numbers(cgroup / "memory/memory.limit_in_bytes")
    return min(amounts)


def processes(cgroup: Path = _CGROUP) -> int:
    """How many can compile at once."""
    return max(1, int(min(cores(cgroup), free_memory(cgroup) / BYTES_PER_COMPILER)))


def _numbers(*files: Path) -> list[int]:
    try:
        return [int(word) for file in files for word in file.read_text().split()]
    except (OSError, ValueError):  # absent, or "max"
        return []


def may_have_gpu() -> bool:
    return any(map(os.path.exists, ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")))


class Gpu(NamedTuple):
    arch: str
    memory: int  # bytes


def nvidia_gpus() -> list[Gpu]:
    """The visible ones, long before torch could say. A process of its own asks, as asking spoils later forks."""
    scout = [sys.executable, "-I", "-S", str(Path(__file__).with_name("scout.py"))]
    try:
        lines = subprocess.run(scout, capture_output=True, text=True, timeout=60, check=True).stdout.splitlines()
        return [Gpu(arch, int(memory)) for arch, memory in map(str.split, lines)]
    except (OSError, ValueError, subprocess.SubprocessError):
        return []


def device_first(environment: Mapping[str, str], kind: str, count: int, position: int) -> dict[str, str]:
    """The variables that make the visible GPU at `position` a child's default, and leave the others visible."""
    if count < 2:
        return {}
    uses_hip = kind == "hip" and ("HIP_VISIBLE_DEVICES" in environment or "CUDA_VISIBLE_DEVICES" not in environment)
    name = "HIP_VISIBLE_DEVICES" if uses_hip else "CUDA_VISIBLE_DEVICES"
    listed = [device.strip() for device in environment.get(name, "").split(",") if device.strip()]
    devices = listed[:count] or [str(number) for number in range(count)]
    first = position % len(devices)
    return {name: ",".join(devices[first:] + devices[:first])}
