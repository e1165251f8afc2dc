"""Holds a backend to the protocol. A backend's own tests call `check_backend`; it needs torch, but not pytest."""

import os
import sys
import tempfile
import textwrap
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from specrun.backends import switches
from specrun.backends.launch import Launch, observing
from specrun.backends.protocol import Backend, Depth, Launches, Parameter
from specrun.model.backends import Ability
from specrun.model.case import Case
from specrun.model.change import Filling
from specrun.model.location import Location
from specrun.model.signals import Unsupported
from specrun.model.target import INTERPRETER, Mode, Target, parse_target
from specrun.tensors.layouts import geometry
from specrun.tensors.memory import Memory

LENGTH = 128
_UNWRITTEN = -7.0


def check_backend(
    backend: Backend, source: str, *, grid: Any = (1,), target: str = "interpreter"
) -> dict[str, str | None]:
    """Raise `AssertionError`, with a line for each rule of the protocol that the backend breaks.

    `source` defines `kernel`, as a spec's would. It stores `x[i] + 1` in `out[i]` for each `i` below `N`, where `x` and
    `out` hold 128 float32 elements. `target` is as for `--spec-target`. Returns each rule with None, or with the reason
    for which it could not be tried there.
    """
    __tracebackhide__ = True
    untried: dict[str, str | None] = {}
    broken = []
    with tempfile.TemporaryDirectory(prefix="specrun-") as folder:
        Path(folder, "kernel.py").write_text(textwrap.dedent(source))
        trial = _Trial(backend, Path(folder), grid, _target(target))
        for rule in _RULES:
            text = str(rule.__doc__)
            try:
                with trial.case():  # each rule has a case of its own, so a backend must survive the end of one
                    rule(trial)
                untried[text] = None
            except Unsupported as why:
                untried[text] = str(why)
            except Exception as error:
                broken.append(f"  {text} ({type(error).__name__}: {error})")
    if broken:
        raise AssertionError("\n".join([f"{type(backend).__name__} breaks the protocol:", *broken]))
    return untried


def _target(text: str) -> Target:
    target = parse_target(text)
    if target is not None and target.mode is not Mode.GPU:
        return target
    from specrun.backends.triton.replaying import target_of

    return target_of(False) if target or torch.cuda.is_available() else INTERPRETER


class _Trial:
    def __init__(self, backend: Backend, folder: Path, grid: Any, target: Target) -> None:
        self.backend, self.folder, self.grid, self.target = backend, folder, grid, target
        self.device = torch.device("cuda" if target.mode is Mode.GPU else "cpu")
        self.kernel: Any = None

    @contextmanager
    def case(self) -> Iterator[None]:
        import triton

        file, module = self.folder / "kernel.py", ModuleType("specrun_conformance")
        case = Case(name="conformance", entry="conformance", at=Location(str(file), 1), axes={}, seed=0)
        with switches.kept_around_case(), warnings.catch_warnings():
            os.environ["TRITON_INTERPRET"] = str(int(self.target.mode is Mode.INTERPRETER))
            self.backend.before_case(case, self.target)
            sys.modules[module.__name__] = module
            try:
                vars(module).update(torch=torch, triton=triton, tl=triton.language, __file__=str(file))
                vars(module).update(self.backend.begin_case(self.target))
                exec(compile(file.read_text(), file, "exec"), vars(module))
                self.kernel = module.kernel
                yield
            finally:
                self.backend.end_case(module.__name__)
                del sys.modules[module.__name__]

    def launch(self, count: int = LENGTH, *, pin: str | None = None, depth: Depth | None = None) -> Launches:
        """On fresh tensors, which it leaves in `x` and `out`."""
        memory, shape = Memory(Filling()), geometry((LENGTH,), "contiguous")
        self.values = torch.arange(LENGTH, dtype=torch.float32)
        self.x = memory.place("x", torch.float32, shape, self.device, self.values).tensor
        self.out = memory.place("out", torch.float32, shape, self.device, torch.full([LENGTH], _UNWRITTEN)).tensor
        given = {"x": self.x, "out": self.out, "N": count}

        def bind(parameters: list[Parameter]) -> dict[str, Any]:
            return {each.name: given[each.name] for each in parameters if each.required or each.name in given}

        depth = depth or (Depth.COMPILE if self.target.mode is Mode.COMPILE else Depth.RUN)
        launches = Launches(self.target, depth, memory, (pin,) if pin else (), bind=bind, work_folder=self.folder)
        with self.backend.watch(launches):
            self.backend.launch(self.kernel, bind(self.backend.parameters(self.kernel)), self.grid, {}, launches)
        _require(not any(block.inspect()[1] for block in memory.blocks), "a guard zone was overwritten")
        return launches

    def require_written(self, count: int) -> None:
        want = torch.where(self.values < count, self.values + 1, _UNWRITTEN)
        _require(torch.equal(self.out.cpu(), want), f"out is not x + 1 in just its first {count} elements")
        _require(torch.equal(self.x.cpu(), self.values), "x has changed")

    def require_running(self) -> None:
        if self.target.mode is Mode.COMPILE:
            raise Unsupported("nothing runs on this target")


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise AssertionError(otherwise)


def _finds_the_kernel(trial: _Trial) -> None:
    """`is_kernel` holds for the kernel, and for no other kind of value in a module."""
    _require(trial.backend.is_kernel(trial.kernel), "not for the kernel")
    for other in (None, 3, "kernel", torch, torch.zeros(1)):
        _require(not trial.backend.is_kernel(other), f"it holds for {type(other).__name__}")


def _names_the_parameters(trial: _Trial) -> None:
    """`parameters` gives a `Parameter` for each name that a spec must bind, and for none that the backend supplies."""
    for each in trial.backend.parameters(trial.kernel):
        _require(isinstance(each, Parameter), f"it gives {each!r}")
        _require(each.name in ("x", "out", "N") or not each.required, f"it asks for '{each.name}'")


def _counts_launches(trial: _Trial) -> None:
    """`launch` adds to `launches.count`."""
    _require(trial.launch().count > 0, "it is still 0")


def _works_in_place(trial: _Trial) -> None:
    """`launch` leaves its results in the tensors that it is given, and the rest of them as it was, each time."""
    trial.require_running()
    for count in (LENGTH, LENGTH // 2, LENGTH):
        trial.launch(count)
        trial.require_written(count)


def _only_compiles(trial: _Trial) -> None:
    """With `launches.compile_only`, `launch` runs nothing."""
    if trial.target.mode is Mode.INTERPRETER:
        raise Unsupported("nothing is compiled on this target")
    trial.launch(depth=Depth.COMPILE)
    trial.require_written(0)


def _pins_each_config(trial: _Trial) -> None:
    """`launches.configs` are distinct labels, and each can be pinned."""
    trial.require_running()
    if not (configs := trial.launch().configs):
        raise Unsupported("the kernel has no configs")
    _require(
        all(isinstance(each, str) for each in configs) and len(set(configs)) == len(configs), f"they are {configs}"
    )
    for label in configs:
        trial.launch(pin=label)
        trial.require_written(LENGTH)


def _shows_launches(trial: _Trial) -> None:
    """With `Ability.SHOWS_LAUNCHES`, observers see each launch with its tensors, and can leave it out."""
    if Ability.SHOWS_LAUNCHES not in trial.backend.abilities:
        raise Unsupported("the backend does not claim it")
    seen: list[Launch] = []

    def leave_out(launch: Launch) -> None:
        seen.append(launch)
        launch.left_out = True

    with observing(leave_out):
        trial.launch()
    _require(seen, "none was seen")
    _require(trial.out.data_ptr() in [each.data_ptr() for each in seen[-1].tensors], "out is not among its tensors")
    _require(callable(seen[-1].function) and seen[-1].arguments, "it has no function, or no arguments by name")
    trial.require_written(0)


def _evaluates_a_call(trial: _Trial) -> None:
    """`call` gives what the function returns, as torch's tensors, and lets its exception through."""
    trial.require_running()
    values, launches = {"x": torch.ones(4, device=trial.device)}, Launches(trial.target, memory=Memory(Filling()))
    with trial.backend.watch(launches):
        result = trial.backend.call(lambda names: names["x"] + 1, values, launches)
        _require(isinstance(result, torch.Tensor) and result.tolist() == [2] * 4, f"it gives {result!r}")
        try:
            trial.backend.call(lambda names: 1 / 0, values, launches)
        except ZeroDivisionError:
            return
    raise AssertionError("the exception is lost")


def _reads_any_exception(trial: _Trial) -> None:
    """A wrapper's own exception is the first of its `causes`, and neither a compile error nor a reason to skip."""
    backend, error = trial.backend, ValueError("not the library's")
    _require(backend.causes(error)[0][:2] == (ValueError, "not the library's"), "`causes` has lost it")
    _require(not backend.is_compile_error(error) and backend.where(error) is None, "it is taken for a compile error")
    _require(backend.emulation_limit(error) is None, "it would skip the case")


_RULES: tuple[Callable[[_Trial], None], ...] = (
    _finds_the_kernel,
    _names_the_parameters,
    _counts_launches,
    _works_in_place,
    _only_compiles,
    _pins_each_config,
    _shows_launches,
    _evaluates_a_call,
    _reads_any_exception,
)
