"""The cores, memory and GPUs that this process may really use."""

import os
import re
import subprocess
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from specrun.util.environment import unaudited
from specrun.util.machine import cores, processes

__all__ = ["Gpu", "cores", "device_first", "may_have_gpu", "nvidia_gpus", "processes", "why_a_gpu_is_expected"]


def may_have_gpu() -> bool:
    return any(map(os.path.exists, ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")))


def why_a_gpu_is_expected(built_for: str, devices: Path = Path("/dev")) -> str:
    """Empty if the machine has none, or the user hides them. `built_for` is torch's: cuda, hip or nothing.

    Some device files prove no GPU: WSL always has `dxg`, a container may have `nvidiactl` alone, and the graphics
    inside any of AMD's processors bring `kfd`.
    """
    names = ("HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
    chosen = {name: os.environ[name].strip() for name in names if name in os.environ}
    if any(not re.match(r"\d|GPU-|MIG-", value) for value in chosen.values()):  # such as "" and "-1"
        return ""
    for name, value in chosen.items():
        return f"{name}={value} asks for a GPU"
    if any(devices.glob("nvidia[0-9]*")) or ((devices / "dxg").exists() and nvidia_gpus()):
        return "this machine has an NVIDIA GPU"
    return "this machine has an AMD GPU" if built_for == "hip" and (devices / "kfd").exists() else ""


class Gpu(NamedTuple):
    arch: str
    memory: int  # bytes


def nvidia_gpus() -> list[Gpu]:
    """The visible ones, long before torch could say. A process of its own asks, as asking spoils later forks."""
    scout = [sys.executable, "-I", "-S", str(Path(__file__).with_name("scout.py"))]
    try:
        process = subprocess.Popen(
            scout, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=unaudited()
        )
        assert process.stdout
        answer = process.stdout.read().decode()
        threading.Thread(target=_see_off, args=[process], daemon=True).start()
        return [Gpu(arch, int(memory)) for arch, memory in map(str.split, answer.splitlines())]
    except (OSError, ValueError):
        return []


def _see_off(process: "subprocess.Popen[bytes]") -> None:
    with process:
        process.wait()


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
