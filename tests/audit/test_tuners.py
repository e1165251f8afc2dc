"""Under the audit, a tuner's configs and their traced binaries are compiled side by side."""

import os

import pytest
from projects import COMPILING_TARGETS

TESTS = """
import os, pytest, torch, triton, triton.language as tl

def note_the_compiler(src, cache_hit, **_):
    if src.name == "negate" and not cache_hit:
        with open("compilers.txt", "a") as file:
            print(*src.constants.values(), os.getpid(), file=file)

triton.knobs.compilation.listener = note_the_compiler

@triton.autotune([triton.Config({"BLOCK": block}) for block in (16, 32, 64)], key=[])
@triton.jit
def negate(x, out, loaded, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, -tl.load(x + i, mask=i < loaded), mask=i < 96)

@pytest.mark.parametrize("loaded", [96, 112])
def test_negate(loaded):
    x, out = torch.ones(96, device=DEVICE), torch.empty(96, device=DEVICE)
    negate[lambda meta: (triton.cdiv(96, meta["BLOCK"]),)](x, out, loaded)
    compilers = [line.split() for line in open("compilers.txt")]
    assert {block for block, _ in compilers} == {"16", "32", "64"}
    assert str(os.getpid()) not in {process for _, process in compilers}
"""


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
@pytest.mark.parametrize("target", COMPILING_TARGETS)
def test_other_processes_compile_them_and_each_is_still_judged(project, target):
    project.write("test_tuned.py", f"DEVICE = {'cuda' if target == 'gpu' else 'cpu'!r}\n{TESTS}")
    result = project.pytest("--spec-audit", target=target, env={"TRITON_CACHE_DIR": str(project.folder / "cache")})
    assert result.named("passed") == ["test_negate[96]"], result.output
    headline = result["test_negate[112]"].headline
    assert headline.startswith("x: 16 elements are read out of bounds") and "BLOCK=64" in headline
