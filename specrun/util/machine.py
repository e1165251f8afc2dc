"""The cores and memory that this process may really use, and the life of its children."""

import ctypes
import math
import os
import signal
from contextlib import suppress
from pathlib import Path

_PR_SET_PDEATHSIG = 1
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


def die_with_parent(by: signal.Signals) -> None:
    with suppress(AttributeError):  # Linux alone has it
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, by)
