"""Tests that pass under the audit, and find nothing changed by it."""

import inspect
import pickle

import kernels
import pytest
import torch
import triton
from kernels import DEVICE, randn, tuned
from torch.utils._python_dispatch import TorchDispatchMode

on_gpu = pytest.mark.skipif(DEVICE == "cpu", reason="needs a GPU")


def test_in_place_happens_once():
    x = torch.zeros(64, device=DEVICE)
    version = x._version
    kernels.increment[(2,)](x, 32)
    assert x.eq(1).all() and x._version == version


def test_pointers_in_a_table():
    tensors = [torch.zeros(1, device=DEVICE) for _ in range(2)]
    kernels.increment_through[(2,)](torch.tensor([each.data_ptr() for each in tensors], device=DEVICE))
    assert [each.item() for each in tensors] == [1, 1]


def test_tuner_and_random_state():
    kernel, x, out = tuned(16, 64)(kernels.total_of), 1000 * randn(240), torch.zeros(1, device=DEVICE)
    x[-1] -= x.sum()
    torch.manual_seed(1)
    want = torch.rand(3, device=DEVICE)
    torch.manual_seed(1)
    kernel[(1,)](x, out, 240, 0)
    assert torch.equal(torch.rand(3, device=DEVICE), want)
    assert list(kernel.cache.values()) == [kernel.best_config] == kernel.configs[:1] and kernel.nargs is None


def test_pre_run_hook():
    calls, kernel = [], triton.jit(kernels.accumulate.fn)
    kernel.add_pre_run_hook(lambda x, total, **_: calls.append(total.zero_()))
    kernel[(4,)](randn(128), torch.empty(1, device=DEVICE))
    assert len(calls) == 1


def test_prints_once(capfd):
    kernels.shout[(1,)](torch.ones(1, device=DEVICE), num_warps=1)
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    assert capfd.readouterr().out.count("heard") == (32 if DEVICE == "cuda" else 1)


def test_modes_see_only_the_test():
    seen, x = [], torch.zeros(32, device=DEVICE)

    class Counting(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            seen.append(func.overloadpacket.__name__)
            return func(*args, **(kwargs or {}))

    with Counting():
        torch.empty(3)
        kernels.increment[(1,)](x, 32)
    assert seen[0] == "empty" and not {"fill_", "full", "clone", "ne"} & set(seen)


@pytest.mark.parametrize("name", ["empty", "empty_like", "empty_strided", "empty_permuted"])
def test_functions_are_torchs_own(name):
    function = getattr(torch, name)
    assert function is getattr(torch._C._VariableFunctions, name) and inspect.isbuiltin(function)
    assert (function.__name__, function.__module__) == (name, "torch") and name in function.__doc__
    assert pickle.loads(pickle.dumps(function)) is function
    assert torch.Tensor.new_empty is torch._C.TensorBase.new_empty


def test_overrides_know_the_functions_and_keep_their_results():
    class Sevens(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            if func in {torch.empty_like, torch.Tensor.new_empty}:
                return torch.full((2,), 7.0)
            return super().__torch_function__(func, types, args, kwargs)

    class Zeroing(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            return (torch.zeros if func is torch.empty else func)(*args, **kwargs or {})

    x = torch.ones(2).as_subclass(Sevens)
    assert torch.empty_like(x).tolist() == x.new_empty(2).tolist() == [7, 7]
    with Zeroing():
        assert torch.empty(2).tolist() == [0, 0]


def test_new_with_values():
    x = torch.ones(2, device=DEVICE)
    assert x.new([3, 4]).tolist() == x.new((3, 4)).tolist() == [3, 4] and x.new(x).tolist() == [1, 1]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_operators_that_a_library_replaces():
    calls, x, out = [], randn(48), torch.zeros(48, device=DEVICE)
    library = torch.library.Library("aten", "IMPL")
    try:
        for name in ("fill_.Scalar", "full", "eq.Scalar", "any", "cat", "count_nonzero", "mul.Tensor", "sub.Tensor"):
            library.impl(name, lambda *args, name=name, **_: calls.append(name) or args[0], DEVICE.upper())
        work = torch.empty(48, device=DEVICE)
        kernels.copy[(1,)](x, work, 48, 48)
        tuned(16, 64)(kernels.total_of)[(1,)](work, out, 48, 0)
        x.fill_(1)
    finally:
        library._destroy()
    assert calls == ["fill_.Scalar"]


def test_launch_that_raises():
    with pytest.raises(triton.TritonError):
        kernels.refuse[(1,)](torch.zeros(8, device=DEVICE), 0)
    with pytest.raises(TypeError):
        kernels.copy[(1,)](randn(4))


def test_fresh_floats_are_as_good_as_zero():
    for dtype in (torch.float16, torch.bfloat16, torch.float32, torch.float64):
        assert torch.empty(9, dtype=dtype, device=DEVICE).abs().max() < 1e-4
    assert torch.empty(3, requires_grad=True)._version == 0


def test_small_halves_are_not_taken_for_unwritten():
    every_subnormal = torch.arange(-(2**15), -(2**15) + 2**10, dtype=torch.int16, device=DEVICE).view(torch.float16)
    x = every_subnormal.new_empty(4096)
    x[:1024] = every_subnormal
    kernels.double[(1,)](x, torch.empty_like(x), 1024, 0, 1024)


def test_unwritten_padding_that_is_dropped():
    work = torch.empty(64, device=DEVICE)
    work[:50] = 1
    kernels.copy[(1,)](work, torch.zeros(64, device=DEVICE), 64, 50)


def test_empty_tensors_and_grids():
    nothing = torch.zeros(0, device=DEVICE)
    kernels.copy[(1,)](nothing, nothing, 0, 0)
    kernels.increment[(0,)](nothing, 32)


def test_misaligned_and_of_two_dtypes():
    x = randn(70)[1:65]
    kernels.copy[(1,)](x, x.view(torch.int32), 64, 64)


def test_partial_results_of_each_config():
    x, parts = randn(128), torch.full((8,), -torch.inf, device=DEVICE)
    tuned(32, 16)(kernels.block_maxima)[lambda meta: (128 // meta["BLOCK"],)](x, parts)


def test_tickets_of_each_config():
    counter = torch.zeros(1, dtype=torch.int32, device=DEVICE)
    kernel = tuned(16, 32, reset_to_zero=["counter"])(kernels.compact)
    kernel[lambda meta: (128 // meta["BLOCK"],)](randn(128), torch.empty(128, device=DEVICE), counter)


def test_too_large(monkeypatch):
    kernels.pretend_that_the_gpu_is_full(monkeypatch)
    kernels.increment[(1,)](torch.empty(2**28 + 1, dtype=torch.int32, device=DEVICE)[:: 2**28].zero_(), 1)


def test_many_sets_of_values():
    for step in range(12):
        kernels.scatter[(1,)](randn(1), torch.tensor([step], device=DEVICE), torch.zeros(12, device=DEVICE))


def test_default_device():
    with torch.device("meta"):
        assert torch.empty(3).is_meta and torch.empty_strided((2,), (1,)).is_meta


def test_transforms():
    assert torch.vmap(lambda row: torch.empty_like(row).copy_(row))(torch.ones(2, 3)).eq(1).all()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_script():
    def fresh(x):
        return torch.empty_like(x).copy_(x) + x.new_empty([3]).zero_()

    assert torch.jit.script(fresh)(torch.ones(3)).eq(1).all()


def test_symbolic_trace():
    graph = torch.fx.symbolic_trace(lambda x: torch.empty_like(x).zero_()).graph
    assert torch.empty_like in [node.target for node in graph.nodes]


def test_compile():
    def fresh(x):
        return torch.empty_like(x).copy_(x) + x.new_empty(3).zero_() + torch.empty(3, device=x.device).fill_(1)

    assert torch.compile(fresh, backend="eager", fullgraph=True)(torch.ones(3, device=DEVICE)).eq(2).all()


@on_gpu
@pytest.mark.parametrize("backend", ["eager", "inductor"])
def test_compiled_launch(backend):
    def copied(x):
        out = torch.empty_like(x)
        kernels.copy[(1,)](x, out, 64, 64)
        return out + 1

    x = randn(64)
    assert torch.equal(torch.compile(copied, backend=backend, fullgraph=True)(x), x + 1)


@on_gpu
def test_cuda_graph():
    x, graph = torch.zeros(128, device=DEVICE), torch.cuda.CUDAGraph()
    kernels.increment[(1,)](x, 64)
    with torch.cuda.graph(graph):
        torch.empty(8, device=DEVICE)
        kernels.increment[(2,)](x, 64)
    graph.replay()
    assert (x[0].item(), x[-1].item()) == (2, 1)


@on_gpu
def test_handle_that_is_given_addresses():
    x = torch.zeros(32, device=DEVICE)
    kernels.increment.warmup(x, 32, grid=(1,))[(1, 1, 1)](x.data_ptr(), 32)
    assert x.eq(1).all()


@on_gpu
def test_launch_hook():
    calls, hook = [], triton.knobs.runtime.launch_enter_hook
    hook.add(calls.append)
    kernels.increment[(3,)](torch.zeros(96, device=DEVICE), 32)
    hook.remove(calls.append)
    assert len(calls) == 1


@on_gpu
def test_peak_memory_and_strict_streams():
    x = torch.zeros(2**22, device=DEVICE)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.max_memory_allocated()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.set_sync_debug_mode("error")
        try:
            kernels.increment[(5,)](x, 32)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert torch.cuda.max_memory_allocated() == before
