"""A module leaves a layer to torch. That layer's rounding is granted, and the kernel behind it is still judged."""

import pytest
from projects import RUNNING_TARGETS, Project, needs_gpu

TESTS = """
import copy, pytest, specrun, torch, triton, triton.language as tl
from torch import nn
from torch.nn.functional import scaled_dot_product_attention as attention

@triton.jit
def swish(x, out, n, factor):
    i = tl.program_id(0) * 16384 + tl.arange(0, 16384)
    values = tl.load(x + i, mask=i < n)
    tl.store(out + i, factor * values * tl.sigmoid(values), mask=i < n)

class Mine(nn.Module):
    def __init__(self, layers, factor):
        super().__init__()
        self.layers, self.factor = copy.deepcopy(layers[:-1]), factor

    def forward(self, x):
        middle = self.layers(x).contiguous()
        swish[(triton.cdiv(middle.numel(), 16384),)](middle, out := torch.empty_like(middle), out.numel(), self.factor)
        return out

LAYERS = {
    "convolution": (lambda: [nn.Conv2d(64, 64, 3)], (4, 64, 16, 16)),  # in TF32 on a GPU
    "norm": (lambda: [nn.Linear(256, 32), nn.BatchNorm1d(32)], (64, 256)),
}

@torch.no_grad()
@pytest.mark.parametrize("factor", [1.0, 1 + 2**-14], ids=["right", "wrong"])
@pytest.mark.parametrize("name", LAYERS)
def test_module(name, factor):
    torch.manual_seed(0)
    layers = nn.Sequential(*LAYERS[name][0](), nn.SiLU()).to(DEVICE)
    x = torch.rand(LAYERS[name][1], device=DEVICE) + (30 if name == "norm" else 0)  # the norm takes the mean off again
    outcome = specrun.check(Mine(layers, factor), layers, x, fixed="x")
    assert {each.check for each in outcome.unchecked}.isdisjoint({"logic", "upcast"}), outcome.unchecked

@torch.no_grad()
@pytest.mark.skipif(DEVICE == "cpu", reason="the host's matrix product loses less")
@pytest.mark.parametrize("factor", [1.0, 1 + 2**-14], ids=["right", "wrong"])
def test_long_sums(factor):
    torch.manual_seed(0)
    layers = nn.Sequential(nn.Linear(8192, 8192, device=DEVICE), nn.BatchNorm1d(8192, device=DEVICE), nn.SiLU())
    specrun.check(Mine(layers, factor), layers, torch.rand(1024, 8192, device=DEVICE), fixed="x")

@torch.no_grad()
def test_unguarded_convolution():
    layers = nn.Sequential(nn.Conv2d(64, 64, 3), nn.SiLU()).to(DEVICE)
    specrun.check(Mine(layers, 1.0), layers, torch.rand(4, 64, 16, 16, device=DEVICE), guard_allocations=False)

@pytest.mark.parametrize("factor", [1.0, 1.1], ids=["right", "wrong"])
def test_fused_attention(factor):
    def ours(q, k, v):
        middle = attention(q.float(), k.float(), v.float(), is_causal=True).contiguous()
        swish[(triton.cdiv(v.numel(), 16384),)](middle, out := torch.empty_like(v), out.numel(), factor)
        return out

    def reference(q, k, v):
        return nn.functional.silu(attention(q, k, v, is_causal=True))

    torch.manual_seed(0)
    shape = (2, 16, 4096, 128) if DEVICE == "cuda" else (1, 2, 64, 64)  # only among millions does one round far enough
    q, k, v = torch.randn(3, *shape, device=DEVICE, dtype=torch.bfloat16)
    outcome = specrun.check(ours, reference, q, k, v, fixed=("q", "k", "v"))
    assert "upcast" not in {each.check for each in outcome.unchecked}, outcome.unchecked

def test_a_reference_whose_eps_follows_its_dtype():
    layers = nn.Sequential(nn.RMSNorm(64), nn.SiLU()).to(DEVICE).requires_grad_(False)
    specrun.check(Mine(layers, 1.0), layers, torch.randn(4, 64, device=DEVICE) / 2**12)
"""


@pytest.fixture(scope="module", params=RUNNING_TARGETS)
def result(request, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("modules"))
    project.write("test_modules.py", f"DEVICE = {'cuda' if request.param == 'gpu' else 'cpu'!r}\n{TESTS}")
    return project.pytest(target=request.param)


@pytest.mark.parametrize("name", ["convolution", "norm"])
def test_the_right_kernel_passes_with_its_logic_checked(result, name):
    assert result[f"test_module[{name}-right]"].status == "passed", result.output


@pytest.mark.parametrize("name", ["convolution", "norm"])
def test_a_factor_below_torchs_own_rounding_fails_as_logic(result, name):
    assert "the logic is wrong" in result[f"test_module[{name}-wrong]"].text, result.output


@needs_gpu
@pytest.mark.parametrize("result", ["gpu"], indirect=True)
def test_what_torch_loses_in_a_long_sum_is_granted(result):
    assert result["test_long_sums[right]"].status == "passed", result.output
    assert "the logic is wrong" in result["test_long_sums[wrong]"].text, result.output


def test_torchs_rounding_is_granted_though_allocations_are_not_guarded(result):
    assert result["test_unguarded_convolution"].status == "passed", result.output


def test_a_functions_reference_is_followed_to_see_whether_upcasting_changes_it(result):
    assert "upcasting changes what the reference means" in result["test_a_reference_whose_eps_follows_its_dtype"].text


def test_fused_attention_keeps_its_meaning_when_upcast(result):
    assert result["test_fused_attention[right]"].status == "passed", result.output
    wrong = result["test_fused_attention[wrong]"]
    assert wrong.status == "failed" and "upcasting" not in wrong.text, result.output
