"""Starts the fork servers and finds the target, in the background, while the caller collects."""

import os
import sys
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from specrun.backends.compile_workers import Compiled
from specrun.model.settings import Settings
from specrun.model.target import GPU, INTERPRETER, Mode, Target
from specrun.pool import hardware
from specrun.pool.messages import Briefing
from specrun.pool.processes import ForkServerProcess
from specrun.pool.settings import require_extra, require_no_gpu_is_missed

T = TypeVar("T")


def in_background(function: Callable[..., T], *arguments: Any) -> "Future[T]":
    """On a daemon thread, which unlike an executor's never holds up the exit."""
    future: Future[T] = Future()

    def work() -> None:
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=work, name="specrun", daemon=True).start()
    return future


@dataclass(frozen=True)
class Machine:
    target: Target  # its device and versions are known only once a child has started
    gpus: int = 0
    gpu_memory: int = 0  # bytes, of the smallest; 0 if not known


class ForkServers:
    """`full` has torch. `light` has Triton alone, and so can compile seconds before torch has loaded."""

    def __init__(self, settings: Settings) -> None:
        require_extra()
        self.settings = settings
        wants_gpu = settings.target is None or settings.target.mode is Mode.GPU
        self.compiled = Compiled()  # ahead of the cases that need it, or beside them
        self.full = ForkServerProcess(self.compiled)
        self.light = ForkServerProcess(self.compiled) if wants_gpu and hardware.may_have_gpu() else None
        self.scouted = in_background(hardware.nvidia_gpus if self.light else list)
        self.fingerprint = in_background(self._load_light)
        self.machine = in_background(self._load_full)

    def _load_light(self) -> str | None:
        if self.light is None:
            return None
        self.light.ask("stand_in_for_torch")
        return str(self.light.ask("load_compiler", None))

    def _load_full(self) -> Machine:
        built_for = self.full.ask("load_torch")
        target, gpus = self.settings.target, 0
        scouted = self.scouted.result() if built_for == "cuda" else []
        if target is None or target.mode is Mode.GPU:
            gpus = len(scouted) or (self.full.ask("count_gpus") if built_for else 0)
            if not gpus:
                require_no_gpu_is_missed(target, built_for, lambda: str(self.full.ask("why_no_gpu")))
            target = replace(GPU, kind=built_for) if gpus else INTERPRETER
        # For the interpreter each child imports Triton itself: some interpret, and some compile.
        if target.mode is not Mode.INTERPRETER:
            self.full.ask("load_compiler", None if self.fingerprint.exception() else self.fingerprint.result())
        return Machine(target, gpus, min((gpu.memory for gpu in scouted), default=0))

    def stop(self) -> None:
        for server in filter(None, (self.full, self.light)):
            server.stop()

    def close(self) -> None:
        self.stop()
        for server in filter(None, (self.light, self.full)):
            server.close()


def briefing_as_of_now(settings: Settings) -> Briefing:
    """Children get the caller's path, folder and environment as they are after collection."""
    return Briefing(INTERPRETER, settings, dict(os.environ), tuple(sys.path), os.getcwd())


def with_environment(briefing: Briefing, *changes: Mapping[str, str]) -> Briefing:
    environment = dict(briefing.environment)
    for change in changes:
        environment.update(change)
    return replace(briefing, environment=environment)
