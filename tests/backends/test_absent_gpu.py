"""A compile-only target answers a library's questions about the GPU, and has that GPU's limits."""

import pytest
from projects import Project

from specrun.model.target import compile_only

LIBRARY = """
import torch
import triton
import triton.language as tl

if not torch.cuda.is_available():
    raise ImportError("this library needs a GPU")

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
driver = triton.runtime.driver.active
properties = torch.cuda.get_device_properties(torch.cuda.current_device())
SHARED = [driver.utils.get_device_properties(number)["max_shared_mem"] for number in range(torch.cuda.device_count())]
print(driver.get_current_target().backend, torch.cuda.get_device_name(0), torch.cuda.get_device_capability(), SHARED,
      properties.max_threads_per_multi_processor, "AMD" if torch.version.hip else "NVIDIA", bool(torch.version.cuda))

@triton.jit
def fill_kernel(out, N: tl.constexpr):
    tl.store(out + tl.program_id(0) * N + tl.arange(0, N), 1)

def fill(n):
    out = torch.empty(properties.multi_processor_count, n, device=DEVICE)
    with torch.cuda.device(out.device), torch.random.fork_rng():
        fill_kernel[(len(out),)](out, n)
    return out
"""
SPEC = """
specrun: 1
tests:
  - name: fill
    matrix: {n: [4, 3]}
    setup: from library import fill
    call: fill(n)
    expect: {result: 1}
  - name: shared_memory
    description: A gather across warps holds its whole source in shared memory.
    matrix: {sizes: {fits: [1024], too_many: [32768], tuned: [32768, 1024]}}
    kernel: |
      @triton.autotune([triton.Config({"N": size}, num_warps=16) for size in {{ sizes }}], key=[])
      @triton.jit
      def pick(x, out, N: tl.constexpr):
          picks = tl.load(x + tl.arange(0, 16)).to(tl.int32)
          tl.store(out + tl.arange(0, 16), tl.gather(tl.arange(0, N).to(tl.int64), picks, 0))
    tensors: {x: {shape: [16], dtype: int64, values: 3}, out: {shape: [16], dtype: int64}}
    expect: {out: x}
  - name: threads
    matrix: {num_warps: [16, 32, 64]}
    kernel: |
      @triton.jit
      def one(out):
          tl.store(out, 1)
    tensors: {out: {shape: [1]}}
    expect: {out: 1}
"""


@pytest.mark.parametrize(
    ("target", "answers"),
    [
        ("cuda:80", "cuda NVIDIA A100-SXM4-80GB (8, 0) [166912] 2048 NVIDIA True"),
        ("hip:gfx942", "hip AMD Instinct MI300X (9, 4) [65536] 2048 AMD False"),
    ],
)
def test_it_is_told_of_the_target_and_its_kernels_must_compile_and_fit(tmp_path, target, answers):
    project = Project(tmp_path)
    project.write("specs/library.py", LIBRARY)
    project.write("specs/fill.yaml", SPEC)
    run = project.pytest("specs", target=target)
    assert run["fill[4]"].status == "passed", run.output
    assert answers in run["fill[4]"].printed
    assert run["fill[3]"].headline == "CompilationError: arange's range must be a power of 2"
    assert run["shared_memory[fits]"].status == run["shared_memory[tuned]"].status == "passed", run.output
    assert run["shared_memory[too_many]"].headline.startswith("OutOfResources: out of resource: shared memory")
    most_warps = 16 if target.startswith("hip") else 32
    assert run[f"threads[{most_warps}]"].status == "passed"
    assert run[f"threads[{2 * most_warps}]"].status == "failed", run.output


@pytest.mark.parametrize(
    ("arch", "threads", "shared_kib"),
    [
        (75, 1024, 64),
        (80, 2048, 163),
        (86, 1536, 99),
        (89, 1536, 99),
        (103, 2048, 227),
        (120, 1536, 99),
        (121, 1536, 99),
    ],
)
def test_the_limits_are_the_vendors(arch, threads, shared_kib):
    from specrun.backends.triton.devices import AbsentGpu

    told = AbsentGpu(compile_only(f"cuda:{arch}")).properties_for_torch()
    assert (told.max_threads_per_multi_processor, told.shared_memory_per_block_optin) == (threads, shared_kib * 1024)
