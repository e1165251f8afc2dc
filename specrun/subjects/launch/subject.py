"""One intercepted launch as a subject. Its first run is under its own config, else the tuner's latest choice."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from specrun.backends.launch import Launch
from specrun.backends.protocol import Launches
from specrun.backends.triton import replaying
from specrun.backends.triton.arguments import map_tensor
from specrun.backends.triton.autotune import is_unusable
from specrun.checks import active_checks
from specrun.engine.exceptions import is_out_of_memory
from specrun.engine.run import Overwritten, Run
from specrun.engine.subject import Replayed
from specrun.model.change import Change, Labels
from specrun.model.checks import Level
from specrun.model.location import Location
from specrun.model.notes import NotChecked
from specrun.model.outcome import Binary
from specrun.model.signals import Caught, OwnFailure, Unsupported
from specrun.model.target import Mode
from specrun.subjects.device import device_fault
from specrun.subjects.launch import tables
from specrun.subjects.launch.copies import Copy, Original
from specrun.subjects.launch.regions import FLOATS
from specrun.subjects.launch.tables import Tables
from specrun.tensors.convert import bits_of
from specrun.tensors.memory import Memory
from specrun.util.tracebacks import is_raised_by_specrun, users_frames
from specrun.util.wording import shorten

UNUSABLE = "unusable-config"


class LaunchSubject(Replayed):
    def __init__(self, launch: Launch, originals: Sequence[Original], found: Tables, level: Level) -> None:
        self._launch, self._originals, self._tables = launch, originals, found
        self.binaries: dict[Labels, Binary] = {}  # by config
        self.parted = [part for original in originals for part in original.parted()]
        self.target = self.runs_on = replaying.target_of(launch.is_interpreted)
        self.backend, self.level, self.seed, self.tensors = replaying.BACKEND, level, 0, {}
        self.checks = active_checks(level, ())
        self.function, self.starts = launch.function, originals
        self.dtypes = frozenset(view.dtype for original in originals for view in original.members.values())
        self.has_overlaps = len(self.parted) > len(originals)
        used = self._used = launch.config or (launch.tuner and launch.tuner.best_config)
        others = [each for each in replaying.configs_of(launch) if used and each.all_kwargs() != used.all_kwargs()]
        self.first_config = f"config ({replaying.describe_config(self._used)})" if self._used else None
        self._others = _labelled(others)
        # By config, and whether the arguments lie apart.
        self._replays: dict[tuple[Labels, bool], replaying.Replay] = {}

    def run(self, change: Change, limit: int | None = None) -> Run:
        key = (change.configs, change.apart)
        if key not in self._replays:
            config = self._others[change.configs[0]] if change.configs else self._used
            self._replays[key] = replaying.Replay(self._launch, config, may_forge=bool(self._tables.targets))
        is_plain = change == Change(configs=change.configs, apart=change.apart)
        is_traced = change.traced or (is_plain and self.level.includes(Level.STANDARD))
        copies = [Copy(each, change.filling.poison) for each in (self.parted if change.apart else self._originals)]
        if change.nudge:
            for copy in copies:
                _nudge(copy, *change.nudge)
        memory = Memory(change.filling)
        memory.blocks += copies
        level = self.level if is_traced else Level.BASIC
        run = Run(change, {}, Launches(self.target, memory=memory, level=level, traced=is_traced, keeps_to_owners=True))
        if change == Change():
            self.first, run.launches.configs = run, list(self._others)
        self._replay(self._replays[key], copies, run)
        for binary in run.launches.binaries:
            self.binaries[change.configs] = replace(binary, config=next(iter(change.configs), self.first_config))
        if not run.error:
            _inspect(copies, run)
        run.launches.memory = None
        return run

    def _replay(self, replay: replaying.Replay, copies: Sequence[Copy], run: Run) -> None:
        by_name = {name: copy for copy in copies for name in copy.original.members}

        moves = {}
        for name, target in self._tables.targets.items():
            start = target.data_ptr()
            moves[start, start + target.nbytes] = by_name[name].member(name).data_ptr() - start
        holders = list(dict.fromkeys(by_name[name] for name in self._tables.names))

        def copy_of(name: str, tensor: torch.Tensor) -> torch.Tensor:
            mine = by_name[name].member(name) if name in by_name else torch.empty_like(tensor)
            return mine.requires_grad_(tensor.requires_grad)  # a heuristic may ask

        def swap(name: str, value: Any) -> Any:
            return tables.moved(value, moves) if type(value) is int else map_tensor(copy_of, name, value)

        for holder in holders:
            tables.move_entries(holder.tensor, moves)
        try:
            replay.run(swap, run.launches)
        except (Exception, Caught, Unsupported) as error:
            run.error = error
        run.grid = replay.grid
        if self.target.mode is Mode.GPU and (fault := device_fault()):
            raise fault
        for holder in holders:  # or each run would leave other values there
            tables.move_entries(holder.tensor, tables.reverse(moves))
        if isinstance(run.error, Exception):
            run.error = as_a_limit(run.error, has_worked=not run.change.configs)

    def excuses(self, run: Run) -> Sequence[NotChecked] | None:
        """The test never launched this config, and its tuner may pass it over."""
        if not run.change.configs or not isinstance(run.error, Unsupported):
            return None
        if run.error.code == UNUSABLE:
            return ()
        return [NotChecked(run.error.code, f"an autotune config: {run.error}", check="autotune")]


def as_a_limit(error: Exception, *, has_worked: bool) -> Unsupported:
    """Why a launch cannot be repeated. Raises `OwnFailure` unless the cause lies in the user's code or the machine.

    `has_worked`: Triton has just made this very launch for the program, so it would not refuse it now.
    """
    if is_out_of_memory(error):
        return Unsupported("too large; the GPU has no room for copies of its tensors", "too-large")
    reason = f"checking it raised {type(error).__name__}: {shorten(str(error), 200)}"
    if is_unusable(error):
        return Unsupported(reason, UNUSABLE)
    if is_raised_by_specrun(error) or (has_worked and not users_frames(error, Location)):
        raise OwnFailure(reason) from error
    return Unsupported(reason, "replay-raised")


def _labelled(configs: Sequence[Any]) -> dict[str, Any]:
    labelled: dict[str, Any] = {}
    for number, config in enumerate(configs, 2):
        label = f"config ({replaying.describe_config(config)})"
        labelled[f"{label}, variant {number}" if label in labelled else label] = config
    return labelled


def _inspect(copies: Sequence[Copy], run: Run) -> None:
    run.inspected, trace = True, run.launches.trace
    # A trace that has seen every access tells of each that strays.
    saw_all = trace is not None and trace.launches and trace.is_whole and not trace.unchecked
    for copy in copies:
        run.after[copy.name], damage = (copy.tensor, None) if saw_all else copy.inspect()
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
