"""Reads registers, spills and shared memory from a compiled kernel. It needs no GPU, and starts no process."""

import re
import struct
from collections.abc import Iterator
from typing import Any

from specrun.backends.protocol import Launches
from specrun.model.outcome import Binary

# Attributes in a cubin's `.nv.info` sections, as `cuobjdump -elf` lists them.
_REGCOUNT, _MIN_STACK_SIZE, _ANNOTATIONS = 0x2F, 0x12, 0x55
_INFO_SECTION, _HAS_LENGTH = 0x70000000, 4


def record(kernel: Any, launches: Launches) -> None:
    """Nothing is recorded for a compiler that makes neither a cubin nor AMD's code."""
    name, shared, config = kernel.metadata.name, kernel.metadata.shared, launches.active_config
    config = config or next((pin for pin in launches.pins if launches.kernel_of.get(pin) == name), None)
    if "cubin" in kernel.asm:
        launches.binaries.append(Binary(name, config, *_in_cubin(kernel.asm["cubin"]), shared))
    elif "amdgcn" in kernel.asm:
        launches.binaries.append(Binary(name, config, *_in_amdgcn(kernel.asm["amdgcn"]), shared))


def registers(kernel: Any) -> int:
    """Of one thread on an NVIDIA GPU; else 0."""
    return _in_cubin(kernel.asm["cubin"])[0] if "cubin" in kernel.asm else 0


def _in_cubin(cubin: bytes) -> tuple[int, int]:
    """Registers and spills. A stack alone is no spill, since `tl.sin` and printing keep small arrays there."""
    registers = stack = 0
    has_spills = False
    for attribute, value in _attributes(cubin):
        if attribute == _REGCOUNT:
            registers = max(registers, int.from_bytes(value[4:8], "little"))  # it follows the function's number
        elif attribute == _MIN_STACK_SIZE:
            stack = max(stack, int.from_bytes(value[4:8], "little"))
        elif attribute == _ANNOTATIONS:  # they mark each instruction that spills or refills
            has_spills = True
    return registers, stack // 4 if has_spills else 0


def _attributes(cubin: bytes) -> Iterator[tuple[int, bytes]]:
    table, entry_size, sections = struct.unpack_from("<40xQ10xHH", cubin)
    for number in range(sections):
        kind, position, size = struct.unpack_from("<4xI16xQQ", cubin, table + number * entry_size)
        end = position + size
        while kind == _INFO_SECTION and position < end:
            form, attribute, length = struct.unpack_from("<BBH", cubin, position)
            position += 4
            if form == _HAS_LENGTH:
                yield attribute, cubin[position : position + length]
                position += length


def _in_amdgcn(text: str) -> tuple[int, int]:
    """Vector registers, and their spills. Scalar registers spill into vector ones, not to memory."""
    stated = dict(re.findall(r"\.(\w+): +(\d+)$", text.rpartition("amdhsa.kernels:")[2], re.MULTILINE))
    spills = int(stated["private_segment_fixed_size"]) // 4 if int(stated["vgpr_spill_count"]) else 0
    return int(stated["vgpr_count"]), spills
