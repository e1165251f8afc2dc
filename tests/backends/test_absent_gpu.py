"""A library that asks about the GPU as it is imported loads on a compile-only target."""

import pytest
from projects import Project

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
print(driver.get_current_target().backend, torch.cuda.get_device_name(0), torch.cuda.get_device_capability(), SHARED)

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
"""


@pytest.mark.parametrize(
    ("target", "answers"),
    [
        ("cuda:80", "cuda NVIDIA A100-SXM4-80GB (8, 0) [166912]"),
        ("hip:gfx942", "hip AMD Instinct MI300X (9, 4) [65536]"),
    ],
)
def test_it_is_told_of_the_target_and_its_kernels_are_compiled(tmp_path, target, answers):
    project = Project(tmp_path)
    project.write("specs/library.py", LIBRARY)
    project.write("specs/fill.yaml", SPEC)
    run = project.pytest("specs", target=target)
    assert run["fill[4]"].status == "passed", run.output
    assert answers in run["fill[4]"].printed
    assert run["fill[3]"].headline == "CompilationError: arange's range must be a power of 2"
