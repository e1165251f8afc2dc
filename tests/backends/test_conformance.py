"""The backend protocol's conformance test, on the built-in backends, on the example, and on broken ones."""

import importlib.util
import json
import sys

import pytest
from projects import REPOSITORY, needs_gpu

from specrun.backends import Ability
from specrun.backends.conformance import check_backend

TRITON = """
@triton.autotune([triton.Config({"BLOCK": 128}), triton.Config({"BLOCK": 256})], key=["N"])
@triton.jit
def kernel(x, out, N, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, mask=i < N) + 1, mask=i < N)
"""
TILELANG = """
def kernel(N):
    @T.prim_func
    def main(x: T.Tensor((128,), "float32"), out: T.Tensor((128,), "float32")):
        with T.Kernel(1, threads=128):
            for i in T.Parallel(N):
                out[i] = x[i] + 1

    return main
"""
LOOPS = """
def kernel(program, x, out, N):
    out[:N] = x[:N] + 1
"""
SOURCES = {"triton": TRITON, "jax": TRITON, "tilelang": TILELANG}


def tried(rules):
    return sum(reason is None for reason in rules.values())


@pytest.mark.parametrize(
    ("name", "targets"),
    [
        ("triton", {"interpreter": 8, "cuda:90": 6}),
        ("jax", {"interpreter": 4}),
        ("tilelang", {"cuda:90": 5}),
        pytest.param("triton", {"gpu": 9}, marks=needs_gpu),
        pytest.param("tilelang", {"gpu": 7}, marks=needs_gpu),
    ],
    ids=str,
)
def test_a_built_in_backend_conforms(project, name, targets):
    if importlib.util.find_spec(name) is None:
        pytest.skip(f"{name} is not installed")
    script = f"""
        import json, torch
        from specrun.backends.conformance import check_backend
        from specrun.backends.registry import backend_named

        backend, source = backend_named({name!r}), {SOURCES[name]!r}
        print(json.dumps({{target: check_backend(backend, source, target=target) for target in {list(targets)}}}))
    """
    done = project.command(project.write("conform.py", script))
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout.splitlines()[-1])
    assert {target: tried(rules) for target, rules in found.items()} == targets, found


@pytest.fixture
def loops(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "examples" / "backend")
    yield importlib.import_module("specrun_loops").LoopBackend
    del sys.modules["specrun_loops"]


def test_the_example_conforms(loops):
    assert tried(check_backend(loops(), LOOPS)) == 6
    assert tried(check_backend(loops(), LOOPS, target="cuda:90")) == 3


def on_copies(self, kernel, arguments, grid, options, launches):
    launches.count += 1
    out = arguments["out"].new_zeros(128)
    kernel((0,), **arguments | {"out": out})
    arguments["out"].copy_(out)


def always(self, kernel, arguments, grid, options, launches):
    kernel((0,), **arguments)


@pytest.mark.parametrize(
    ("change", "target", "said"),
    [
        ({"is_kernel": lambda self, value: True}, "interpreter", "it holds for NoneType"),
        ({"parameters": lambda self, kernel: ["x"]}, "interpreter", "it gives 'x'"),
        ({"launch": on_copies}, "interpreter", "in just its first 64 elements"),
        ({"launch": always}, "interpreter", "`launch` adds to `launches.count`"),
        ({"launch": always}, "cuda:90", "`launch` runs nothing"),
        ({"abilities": Ability.SHOWS_LAUNCHES}, "interpreter", "none was seen"),
        ({"call": lambda self, function, values, launches: None}, "interpreter", "it gives None"),
        ({"emulation_limit": lambda self, error: "who knows"}, "interpreter", "it would skip the case"),
    ],
)
def test_a_broken_rule_is_named(loops, change, target, said):
    with pytest.raises(AssertionError, match=r"^Broken breaks the protocol") as raised:
        check_backend(type("Broken", (loops,), change)(), LOOPS, target=target)
    assert said in str(raised.value)
