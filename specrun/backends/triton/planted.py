"""The faults of the self-test, and the right twin of each kernel.

Most are made by the run-time arguments of one kernel, so that a GPU compiles only once. Each stray access stays within
the guard zones of its tensor, and so is harmless if nothing stops it.
"""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import partial
from typing import Any

import torch
import triton
import triton.language as tl
from torch.utils._python_dispatch import _disable_current_modes
from triton.compiler.errors import CompilationError
from triton.runtime import driver
from triton.runtime.jit import JITFunction

from specrun.backends import launch, switches
from specrun.backends.protocol import Depth, Launches
from specrun.backends.triton import settings
from specrun.backends.triton.planted_copy import BLOCK, PROGRAMS, RIGHT, new_kernel
from specrun.backends.triton.state import set_aside, state
from specrun.model.change import Filling, Labels
from specrun.model.checks import Level
from specrun.model.outcome import Finding, Kind
from specrun.model.signals import Caught, Unsupported
from specrun.model.target import Mode, Target
from specrun.tensors.layouts import geometry
from specrun.tensors.memory import Memory

operation: Any = None  # a plain global, which Triton's own cache key leaves out


def _access(x: Any, WAY: tl.constexpr, shift: Any) -> None:
    """The other ways to memory, each of which has its own path through the interpreter."""
    lanes = tl.arange(0, 256)
    zeros = tl.full([256], 0, tl.int32)
    if WAY == "masked load":
        tl.load(x + lanes + shift, mask=lanes >= 0)
    elif WAY == "masked store":
        tl.store(x + lanes + shift, zeros, mask=lanes >= 0)
    elif WAY == "atomic add":
        tl.atomic_add(x + lanes + shift, zeros)
    elif WAY == "compare-and-swap":
        tl.atomic_cas(x + lanes + shift, zeros, zeros)
    elif WAY == "descriptor's load":
        tl.make_tensor_descriptor(x, [256 + shift], [1], [256]).load([shift])
    elif WAY == "descriptor's store":
        tl.make_tensor_descriptor(x, [256 + shift], [1], [256]).store([shift], zeros)
    elif WAY == "atomic load":
        tl.atomic_load(x + lanes + shift)
    elif WAY == "atomic store":
        tl.atomic_store(x + lanes + shift, zeros)
    else:
        tl.multiple_of(lanes + shift, 16)


# The compiler evaluates a kernel's annotations, and knows only Triton's own.
def _small(x, LENGTH: tl.constexpr):  # type: ignore[no-untyped-def]
    tl.store(x + tl.arange(0, LENGTH), operation(tl.full([LENGTH], 1.0, tl.float32)))


class _Bench:
    """Runs planted kernels as a case would."""

    def __init__(self, target: Target) -> None:
        global operation
        operation = tl.exp  # only now, since the interpreter has an `exp` of its own
        self.target = target
        self.copy = new_kernel()
        self.small, self.access = JITFunction(_small), JITFunction(_access)

    @contextmanager
    def run(self, pins: Labels = (), *, traced: bool = False) -> Iterator[Launches]:
        on_gpu = self.target.mode is Mode.GPU
        depth = Depth.TYPE_CHECK if self.target.mode is Mode.COMPILE else Depth.RUN
        memory, shape = Memory(Filling()), geometry((PROGRAMS * BLOCK,), "contiguous")
        device = driver.active.get_active_torch_device() if on_gpu else torch.device("cpu")
        self.values = torch.arange(PROGRAMS * BLOCK, dtype=torch.int32, device="cpu")
        self.x = memory.place("x", torch.int32, shape, device, self.values).tensor
        self.out, self.back = (memory.place(name, torch.int32, shape, device, None).tensor for name in ("out", "back"))
        self.caught: list[Finding] = []
        state.launches = launches = Launches(self.target, depth, memory, pins, level=Level.THOROUGH, traced=traced)
        try:
            yield launches
        except Caught as caught:
            self.caught.append(caught.finding)
        finally:
            state.launches = None
            state.met_in_run.clear()

    def launch(self, kernel: Any = None, **arguments: int) -> Any:
        return (kernel or self.copy)[(PROGRAMS,)](self.x, self.out, self.back, **arguments)

    def faults(self, **changed: int) -> set[object]:
        """All that one traced launch of the copy shows."""
        with self.run(traced=True) as launches:
            self.launch(**RIGHT | changed)
        found: set[object] = {each.kind for each in self.caught}
        if trace := launches.trace:
            found |= {each.kind for each in trace.strays}
            found |= {name for name in ("races", "missing_barriers", "poison_loads") if getattr(trace, name)}
        return found

    def is_right(self) -> bool:
        return torch.equal(self.back.cpu(), self.values)

    def sees_a_launch(self, by_handle: bool) -> bool:
        seen: list[launch.Launch] = []
        with self.run() as launches, launch.observing(seen.append):
            if by_handle:
                arguments = (self.x, self.out, self.back, *RIGHT.values())
                self.copy.warmup(*arguments, grid=(PROGRAMS,))[PROGRAMS, 1, 1](*arguments)
            else:
                self.launch(**RIGHT)
        return launches.count == len(seen) == 1 and (launches.compile_only or self.is_right())

    def leaves_a_launch_out(self) -> bool:
        with self.run(), launch.observing(lambda each: setattr(each, "left_out", True)):
            self.launch(**RIGHT)
        return not self.is_right()

    def finds_a_wrong_config(self) -> bool:
        configs = [triton.Config({"error": error}) for error in (0, 1)]
        tuned, given = triton.autotune(configs, key=[])(self.copy), {n: v for n, v in RIGHT.items() if n != "error"}
        with self.run() as first:
            self.launch(tuned, **given)
        if first.compile_only:
            return len(first.configs) == 2
        verdicts = []
        for label in first.configs:
            with self.run((label,)):
                self.launch(tuned, **given)
            verdicts.append(self.is_right())
        return verdicts == [True, False]

    def calls_for_a_trace(self) -> bool:
        with self.run() as launches:
            self.launch(**RIGHT)
        return launches.trace is not None and launches.trace.needs_run

    def stops(self, way: str) -> bool:
        """The access that strays, and not its twin."""
        caught = []
        for shift in (0, 4):
            with self.run():
                self.access[(1,)](self.x, way, shift)
            caught.append(bool(self.caught))
        return caught == [False, True]

    def refuses_what_does_not_compile(self) -> bool:
        with self.run() as launches:
            launches.depth = Depth.TYPE_CHECK
            self.small[(1,)](self.x, 4)
            try:
                self.small[(1,)](self.x, 3)
            except CompilationError:
                return True
        return False

    def tells_globals_apart(self) -> bool:
        global operation
        hashes = set()
        for operation in (tl.log, tl.exp):  # noqa: B007
            kernel = JITFunction(_small)
            hashes.add(triton.compiler.ASTSource(kernel, {"x": "*i32", "LENGTH": "constexpr"}, {(1,): 4}).hash())
        return len(hashes) == 2


def _trials(bench: _Bench) -> Iterator[tuple[str, str, Callable[[], bool]]]:
    """The check that depends on it, what went wrong if the trial fails, and the trial."""
    mode = bench.target.mode

    def shows(fault: object, **changed: int) -> Callable[[], bool]:
        return lambda: fault in bench.faults(**changed)

    yield "every check", "a launch went unseen", partial(bench.sees_a_launch, False)
    yield "every check", "a launch through a handle went unseen", partial(bench.sees_a_launch, True)
    yield "autotune", "a wrong config went unseen", bench.finds_a_wrong_config
    if mode is not Mode.INTERPRETER:
        yield "compile", "a kernel that does not compile went unseen", bench.refuses_what_does_not_compile
        yield "every check", "two kernels that differ in a global share a binary", bench.tells_globals_apart
    if mode is not Mode.COMPILE:
        yield "bypass", "a launch could not be left out", bench.leaves_a_launch_out
    if mode is Mode.INTERPRETER or (mode is Mode.GPU and bench.target.kind == "cuda"):  # nothing traces AMD's code
        yield "the trace", "a right kernel showed a fault", lambda: not bench.faults()
        yield "bounds", "a stray load went unseen", shows(Kind.STRAY_READ, reads=1)
        yield "bounds", "a stray store went unseen", shows(Kind.STRAY_WRITE, writes=1)
        yield "races", "a race went unseen", shows("races", pitch=0)
        yield "uninitialised", "a load of unwritten memory went unseen", shows("poison_loads", early=1)
    if mode is Mode.GPU and bench.target.kind == "cuda":
        yield "barriers", "a missing barrier went unseen", shows("missing_barriers", mirror=BLOCK - 1)
        yield "the trace", "a launch asked for no trace", bench.calls_for_a_trace
    if mode is Mode.INTERPRETER:
        ways = [
            "masked load",
            "masked store",
            "atomic add",
            "compare-and-swap",
            "descriptor's load",
            "descriptor's store",
        ]
        for way in ways + [f"atomic {each}" for each in ("load", "store") if hasattr(tl, f"atomic_{each}")]:
            yield "bounds", f"a stray {way} went unseen", partial(bench.stops, way)
        yield "promises", "a false tl.multiple_of went unseen", partial(bench.stops, "promise")


def unseen_faults(target: Target) -> list[str]:
    """One line for each. It may be called in the middle of a case, which notices nothing of it."""
    lost = []
    with (
        set_aside(),
        launch.unobserved(),
        switches.kept(),
        _disable_current_modes(),
        warnings.catch_warnings(action="ignore"),
        redirect_stdout(io.StringIO()),
    ):
        settings.drop_hooks()
        for check, failure, trial in _trials(_Bench(target)):
            try:
                if not trial():
                    lost.append(f"{check}: {failure}")
            except (Exception, Unsupported) as error:
                lost.append(f"{check}: {failure}, because of {type(error).__name__}: {str(error).strip()[-300:]}")
    return lost
