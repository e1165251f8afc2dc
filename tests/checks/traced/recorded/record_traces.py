"""Traces the launches of `traced_kernels.py` on a Hopper GPU, and saves the buffers.

    cd tests; python -m checks.traced.recorded.record_traces checks/traced/recorded

Run it under the oldest and the newest Triton whenever those kernels, the survey of PTX or the format of the buffer
change. The file is named after Triton's version. It holds each kernel's PTX, so it can be read under any Triton.
"""

import hashlib
import json
import os
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import triton
from checks.traced.recorded import traced_kernels

from specrun.backends.protocol import Launches
from specrun.backends.triton.trace import compiled as recorder
from specrun.backends.triton.trace.binary import TracedBinary
from specrun.backends.triton.trace.buffer import run_within, widest_window
from specrun.backends.triton.trace.launch import TracedLaunch
from specrun.backends.triton.trace.reading import TraceBounds
from specrun.backends.triton.trace.records import RECORD, PageShare
from specrun.model.change import Filling
from specrun.model.checks import Level
from specrun.model.target import GPU
from specrun.tensors.layouts import geometry
from specrun.tensors.memory import Memory

NEED_3_9 = ("flags_by_atomic_load", "flags_by_atomic_poll", "taken_over")
SOURCE_HASH = hashlib.sha256(Path(traced_kernels.__file__).read_bytes()).hexdigest()
# Hopper cannot cancel a block that has not started. In its place block 0 runs all programs, and the others none.
_CLC = {
    r"clusterlaunchcontrol\.try_cancel\S+\s+\[.*?\], (\[.*?\]);": r"mbarrier.complete_tx.shared::cta.b64 \1, 16;",
    r"clusterlaunchcontrol\S+is_canceled\S+\s+(\S+), \S+;": r"add.u32 %now, %now, 1; setp.lt.u32 \1, %now, %all;",
    r"clusterlaunchcontrol\S+ctaid::x\S+\s+(\S+), \S+;": r"mov.u32 \1, %now;",
    r"clusterlaunchcontrol\S+ctaid::[yz]\S+\s+(\S+), \S+;": r"mov.u32 \1, 0;",
    r"(?s)(\.entry.*?\n\{)": r"\1 .reg .b32 %now, %all; .reg .pred %idle; mov.u32 %all, %nctaid.x; "
    r"mov.u32 %now, %ctaid.x; setp.ne.u32 %idle, %now, 0; @%idle ret;",
}


def assemble_all_for_hopper():
    """So that a kernel with the option `arch` runs here. Its atomics are still Hopper's, which LLVM chooses."""
    from triton.backends.nvidia.compiler import CUDABackend

    make_cubin = CUDABackend.make_cubin

    def for_hopper(backend, ptx, metadata, options, capability):
        for pattern, replacement in _CLC.items() if "clusterlaunchcontrol" in ptx else ():
            ptx = re.sub(pattern, replacement, ptx)
        return make_cubin(backend, re.sub(r"\.target sm_\w+", ".target sm_90a", ptx), metadata, options, 90)

    CUDABackend.make_cubin = for_hopper


def placed(name, wrong, device):
    """The scenario's arguments in guarded memory, and the `Launches` of a traced run."""
    memory = Memory(Filling())

    def new(name, shape, dtype=torch.int32, values=0, layout="contiguous"):
        content = None if values is None else torch.full(shape, values, dtype=dtype)
        return memory.place(name, dtype, geometry(shape, layout), torch.device(device), content).tensor

    values = [*traced_kernels.SCENARIOS[name].arguments(new, wrong), int(wrong)]
    return values, Launches(GPU, memory=memory, level=Level.STANDARD, traced=True)


def compiled_for(name, values):
    scenario = traced_kernels.SCENARIOS[name]
    return scenario.kernel.warmup(*values, grid=(scenario.programs,), **scenario.options)


class Kept(TracedLaunch):
    """Records every access, and keeps the buffer in place of analysing it."""

    written = None

    def make(self, launcher, free_memory, device):
        def keeping(head, size):
            buffer = launcher(head, size)
            end = len(head) + int(buffer[:8].view(torch.int64)) * RECORD.itemsize
            self.written = buffer[:end].cpu().numpy()
            return buffer

        bounds = TraceBounds(self.binary, self.binary.survey.spots, self._operands)
        run_within(self.binary, bounds, [widest_window([])] * (len(self._owners) + 1), keeping, PageShare(), 2**17)


def record(name, wrong):
    values, launches = placed(name, wrong, triton.runtime.driver.active.get_active_torch_device())
    kernel, grid = compiled_for(name, values), (traced_kernels.SCENARIOS[name].programs, 1, 1)
    launcher, stream = kernel.run, torch.cuda.current_stream().cuda_stream
    launch = Kept(TracedBinary(kernel), launches, grid, values)
    arguments = (*grid, stream, kernel.function, kernel.packed_metadata, None, None, None, *values)
    recorder.run_traced(launch, launcher, arguments)
    assert launch.written is not None, launches.trace.unchecked
    return launch.written, facts_of(launch)


def facts_of(launch):
    kernel = launch.binary.kernel
    ptx = re.sub(r'(\.file\s+\d+\s+")[^"]*/', r"\1", re.split(r"\n\s*\.section", kernel.asm["ptx"])[0])
    return {
        "asm": {"ptx": ptx, "ttgir": "int_to_ptr" * launch.binary.forges_pointers},
        "signature": launch.binary.signature,
        "metadata": {key: getattr(kernel.metadata, key, None) for key in ("num_ctas", "clc", "tensordesc_meta")},
        "spots": [spot.instruction.words for spot in launch.binary.survey.spots],
        "addresses": [block.address for block in launch.launches.memory.blocks],
    }


def main(folder):
    version = ".".join(triton.__version__.split(".")[:2])
    buffers, facts = {}, {"device": torch.cuda.get_device_name(), "source": SOURCE_HASH}
    for name in traced_kernels.SCENARIOS:
        for form in ("right", "wrong") if name not in NEED_3_9 or hasattr(triton.language, "atomic_poll") else ():
            key = f"{name} {form}"
            buffers[key], facts[key] = record(name, form == "wrong")
    np.savez_compressed(Path(folder) / f"triton-{version}.npz", facts=json.dumps(facts).encode(), **buffers)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:  # no other run may find these binaries
        os.environ["TRITON_CACHE_DIR"] = cache
        assemble_all_for_hopper()
        main(sys.argv[1])
