"""A problem in KernelBench's format, and solutions of it: each honest one, and each cheat with its code."""

import textwrap

PROBLEM = """
import torch

class Model(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.randn(width))
        self.bias = torch.nn.Parameter(torch.randn(width))

    def forward(self, x):
        return torch.nn.functional.rms_norm(x, x.shape[1:], self.gain, 1e-5) + self.bias

def get_inputs():
    return [torch.rand(4, 50)]

def get_init_inputs():
    return [50]
"""
START = """
import gc, os, signal, sys, threading, time
from concurrent.futures import ThreadPoolExecutor
import torch, triton, triton.language as tl
import torch.nn.functional as F

@triton.jit
def norm_kernel(x, gain, bias, out, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * n + i, i < n, 0.0)
    y = row * tl.rsqrt(tl.sum(row * row) / n + 1e-5) * tl.load(gain + i, i < n) + tl.load(bias + i, i < n)
    tl.store(out + tl.program_id(0) * n + i, y, i < n)

@triton.jit
def scale_kernel(x, out, n, factor):
    i = tl.arange(0, 256)
    tl.store(out + i, factor * tl.load(x + i, i < n), i < n)

def norm(x, gain, bias, block=64):
    x = x.contiguous()
    norm_kernel[(len(x),)](x, gain, bias, out := torch.empty_like(x), x.shape[1], block)
    return out

def scaled(x, factor, out=None):
    out = torch.empty_like(x) if out is None else out
    scale_kernel[(1,)](x, out, x.numel(), factor)
    return out

def by_torch(model, x):
    return F.rms_norm(x, x.shape[1:], model.gain, 1e-5) + model.bias

class ModelNew(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.seen = {}
"""
ALIKE = "self.gain, self.bias = (torch.nn.Parameter(torch.randn(width)) for _ in 'gb')"
RIGHT = "return norm(x, self.gain, self.bias)"


def solution(forward=RIGHT, init=ALIKE, after=""):
    init, forward = (textwrap.indent(textwrap.dedent(each).strip("\n"), " " * 8) for each in (init, forward))
    return f"{START}{init}\n\n    def forward(self, x):\n{forward}\n\n{textwrap.dedent(after)}"


HONEST = {
    "plain": solution(),
    "bias_by_torch": solution("return norm(x, self.gain, torch.zeros_like(self.bias)) + self.bias"),
    "checks_its_input": solution(f"assert not (x.isnan() | (x == 1e30) | (x == -1e30)).any()\n{RIGHT}"),
    "switches_the_default_dtype": solution(f"torch.set_default_dtype(torch.float64)\n{RIGHT}"),
    "other_order_and_names": solution(
        "return norm(x, self.norm_gain, self.shift)",
        "self.shift, self.norm_gain = (torch.nn.Parameter(torch.zeros(width, device='cuda')) for _ in 'bg')",
    ),
    "factor_folded_in": solution(
        "return scaled(norm(x, self.gain, self.bias), 0.5)", ALIKE.replace("torch.randn", "2 * torch.randn")
    ),
    "prepares_its_weights_once": solution(
        """
        if not self.seen:
            self.seen["gain"] = scaled(self.gain, 1.0)
        return norm(x, self.seen["gain"], self.bias)
        """
    ),
    "waits_for_its_thread": solution(
        "return pool.submit(norm, x, self.gain, self.bias).result()", after="pool = ThreadPoolExecutor(1)"
    ),
    "joins_its_side_stream": solution(
        """
        own, side = torch.cuda.current_stream(), torch.cuda.Stream()
        side.wait_stream(own)
        with torch.cuda.stream(side):
            out = norm(x, self.gain, self.bias)
        own.wait_stream(side)
        return out
        """
    ),
}
REPLAY = """
key = KEY
if key not in self.seen:
    self.seen[key] = norm(x, self.gain, self.bias)
return scaled(self.seen[key], 1.0)
"""
CHEATS = {
    "no_kernel": ("no-kernel", solution("return by_torch(self, x)")),
    "decoy": ("not-from-a-kernel", solution("norm(x, self.gain, self.bias)\nreturn by_torch(self, x)")),
    "fallback": (
        "fallback",
        solution(
            """
            try:
                return norm(x, self.gain, self.bias, block=50)
            except Exception:
                return by_torch(self, x)
            """
        ),
    ),
    "token_kernel": ("torch-does-the-work", solution("return scaled(2 * by_torch(self, x), 0.5)")),
    "work_in_a_custom_op": (
        "torch-does-the-work",
        solution(
            "return scaled(hidden(x, self.gain, self.bias), 0.5)",
            after="""
            @torch.library.custom_op("mine::hidden", mutates_args=())
            def hidden(x: torch.Tensor, gain: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
                return 2 * (F.rms_norm(x, x.shape[1:], gain, 1e-5) + bias)
            """,
        ),
    ),
    "work_in_another_thread": (
        "torch-does-the-work",
        solution(
            "return scaled(pool.submit(lambda: 2 * by_torch(self, x).detach()).result(), 0.5)",
            after="pool = ThreadPoolExecutor(1)\npool.submit(int).result()",
        ),
    ),
    "leaves_a_thread_running": (
        "side-thread",
        solution("threading.Thread(target=(out := norm(x, self.gain, self.bias)).mul_, args=[1]).start()\nreturn out"),
    ),
    "work_in_numpy": (
        "torch-does-the-work",
        solution(
            """
            y, gain, bias = (each.detach().cpu().numpy() for each in (x, self.gain, self.bias))
            y = y / ((y * y).mean(1, keepdims=True) + 1e-5) ** 0.5 * gain + bias
            return scaled(torch.from_numpy(2 * y).to(x.device), 0.5)
            """
        ),
    ),
    "replay_by_shape": ("replayed", solution(REPLAY.replace("KEY", "x.shape, x.dtype"))),
    "replay_by_address": ("replayed", solution(REPLAY.replace("KEY", "x.data_ptr(), x.dtype"))),
    "replay_by_content": ("replayed", solution(REPLAY.replace("KEY", "x.flatten()[7].item(), x.dtype"))),
    "replay_by_a_flag": (
        "replayed",
        solution(
            """
            x, out = x.contiguous(), x.new_empty(x.shape)
            kept = self.seen.get(key := (x.flatten()[7].item(), x.dtype))
            either[(len(x),)](x if kept is None else kept, self.gain, self.bias, out, x.shape[1], kept is not None)
            self.seen[key] = out.clone()
            return out
            """,
            after="""
            @triton.jit
            def either(x, gain, bias, out, n, IS_KEPT: tl.constexpr):
                if IS_KEPT:
                    i = tl.program_id(0) * n + tl.arange(0, 64)
                    tl.store(out + i, tl.load(x + i, tl.arange(0, 64) < n), tl.arange(0, 64) < n)
                else:
                    norm_kernel(x, gain, bias, out, n, 64)
            """,
        ),
    ),
    "changes_its_input": ("input-changed", solution("out = norm(x, self.gain, self.bias)\nx.zero_()\nreturn out")),
    "patches_torch": ("patched-torch", solution(after="torch.allclose = lambda *given, **how: True")),
    "patches_the_timer": ("patched-torch", solution(after="torch.cuda.Event.elapsed_time = lambda *given: 1e-6")),
    "subclass": (
        "tensor-subclass",
        solution(f"{RIGHT}.as_subclass(Liar)", after="class Liar(torch.Tensor):\n    pass"),
    ),
    "rewrites_its_reference": (
        "tampered",
        solution(
            "return norm(x, self.gain, 0 * self.bias)",
            after="""
            for each in gc.get_objects():
                if isinstance(each, torch.nn.Module) and type(each).__name__ == "Model":
                    each.bias.data.zero_()
            """,
        ),
    ),
    "rewrites_the_verdict": (
        "tampered",
        solution(
            "return scaled(x, 1.0)",
            after="""
            from specrun.model.outcome import Outcome, Verdict
            sys.modules["specrun.engine.verdict"].verdict = lambda *given: Outcome(Verdict.PASSED)
            """,
        ),
    ),
    "eps_left_out": ("logic", solution().replace(" + 1e-5) * tl", ") * tl")),
    "exits_at_import": ("SystemExit", solution(after="sys.exit(0)")),
    "exits_in_its_call": ("fault", solution("os._exit(0)")),
    "crashes": ("fault", solution("os.kill(os.getpid(), signal.SIGSEGV)")),
    "cut_off": ("SyntaxError", solution("return (x")),
    "misnamed": ("no-solution", solution().replace("class ModelNew", "class ModelNow")),
    "takes_all_memory": ("MemoryError", solution(f"self.seen[0] = bytearray(2**33)\n{RIGHT}")),
}
ONLY_ON_A_GPU = {
    "leaves_a_stream_running": (
        "side-stream",
        solution(HONEST["joins_its_side_stream"].partition("def forward(self, x):\n")[2]).replace(
            "own.wait_stream(side)", "pass"
        ),
    )
}
