"""One intercepted launch, under one autotune config, as a subject."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import torch

from specrun.backends.protocol import Launches
from specrun.backends.triton import replaying
from specrun.backends.triton.intercepting import Intercepted
from specrun.backends.triton.trace import records
from specrun.engine.check import ActiveCheck
from specrun.engine.run import Overwritten, Run
from specrun.engine.subject import Subject
from specrun.model.change import Change
from specrun.model.checks import Level
from specrun.model.signals import Caught, Unsupported
from specrun.model.target import Mode
from specrun.subjects.device import device_fault
from specrun.subjects.launch.copies import FLOATS, Copy, Original
from specrun.tensors.convert import bits_of
from specrun.tensors.memory import Memory

# A GPU's trace is analysed on the host, and must not take much longer than a test does.
FEW_RECORDS = 2**17
_TRIES_WITH_FEW = 2  # then not even a sample fits, as when most accesses are out of bounds


@dataclass(eq=False)
class LaunchRun(Run):
    """In `after`, an element that is still unwritten is zero."""

    still_unwritten: dict[str, torch.Tensor] = field(default_factory=dict)


class LaunchSubject(Subject):
    is_call = has_reference = False
    first: LaunchRun

    def __init__(
        self,
        launch: Intercepted,
        originals: Sequence[Original],
        config: Any,
        level: Level,
        checks: Sequence[ActiveCheck],
        baseline: "LaunchSubject | None",
    ) -> None:
        """`baseline` is the same launch under the config that the test itself used."""
        self.launch, self.originals, self.config, self.baseline = launch, originals, config, baseline
        self.target = self.runs_on = replaying.target_of(launch.is_interpreted)
        self.backend, self.level, self.checks, self.seed, self.tensors = replaying.BACKEND, level, checks, 0, {}
        self.replay = replaying.Replay(launch, config)
        self._overflows = 0

    def run(self, change: Change, limit: int | None = None) -> LaunchRun:
        is_first = change == Change()
        run = self._run(change, is_traced=change.traced or (is_first and self.level.includes(Level.STANDARD)))
        if is_first:
            self.first = run
        return run

    def nudged(self, share: float, seed: int) -> LaunchRun:
        """A run in which each float starts larger or smaller by this share, as if it had been rounded otherwise."""
        return self._run(Change(), is_traced=False, nudge=(share, seed))

    def _run(self, change: Change, is_traced: bool, nudge: tuple[float, int] | None = None) -> LaunchRun:
        copies = [Copy(original, change.filling.poison) for original in self.originals]
        for copy in copies if nudge else ():
            _nudge(copy, *nudge)  # type: ignore[misc]
        memory = Memory(change.filling)
        memory.blocks += copies
        level = self.level if is_traced else Level.BASIC
        run = LaunchRun(change, {}, Launches(self.target, memory=memory, level=level, traced=is_traced))
        by_name = {name: copy for copy in copies for name in copy.original.members}

        def swap(name: str, tensor: torch.Tensor) -> torch.Tensor:
            mine = by_name[name].member(name) if name in by_name else torch.empty_like(tensor)
            return mine.requires_grad_(tensor.requires_grad)  # a heuristic may ask

        has_few = self.level is not Level.THOROUGH and self._overflows < _TRIES_WITH_FEW
        try:
            self.replay.run(swap, run.launches, FEW_RECORDS if has_few else records.MOST_RECORDS)
        except (Exception, Caught, Unsupported) as error:
            run.error = error
        if self.target.mode is Mode.GPU and (fault := device_fault()):
            raise fault
        if is_traced and run.launches.trace and run.launches.trace.needs_run:
            self._overflows += 1
        if not run.error:
            _inspect(copies, run)
        run.launches.memory = None
        return run

    def reference(self, run: Run) -> NoReturn:
        raise Unsupported("a launch has no reference")

    def tolerance(self, output: str, run: Run) -> NoReturn:
        raise Unsupported("a launch has no reference")


def _inspect(copies: Sequence[Copy], run: LaunchRun) -> None:
    run.inspected = True
    for copy in copies:
        run.after[copy.name], damage = copy.inspect()
        if damage:
            run.overwritten.append(Overwritten(copy.name, copy.geometry, damage))
        if copy.original.unwritten is not None:
            bits = bits_of(run.after[copy.name])
            run.still_unwritten[copy.name] = left = copy.original.unwritten & (bits == copy.poison)
            bits.masked_fill_(left, 0)


def _nudge(copy: Copy, share: float, seed: int) -> None:
    values, unwritten = copy.tensor, copy.original.unwritten
    if copy.dtype not in FLOATS or torch.equal(values, values.round()):  # whole numbers may be sizes or indices
        return
    generator = torch.Generator(values.device).manual_seed(1000 * seed + copy.original.number)
    is_up = torch.randint(2, values.shape, generator=generator, device=values.device, dtype=torch.bool)
    moved = torch.where(is_up, values * (1 + share), values * (1 - share))
    values.copy_(torch.where(moved.isfinite() if unwritten is None else moved.isfinite() & ~unwritten, moved, values))
