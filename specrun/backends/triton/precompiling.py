"""Notes what launches would compile without compiling it, and then has it compiled on all cores.

Triton's cache is the only thing that is shared. Whoever needs a kernel asks for it as ever, and finds it there, waits
for the fork that has it in hand, or compiles it.
"""

import hashlib
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from triton import knobs
from triton._C.libtriton import get_cache_invalidating_env_vars
from triton.compiler import compiler
from triton.runtime.cache import get_cache_manager

from specrun.backends import compile_workers
from specrun.backends.locks import exclusively, if_first, is_held
from specrun.backends.protocol import Depth, Launches
from specrun.backends.triton import devices
from specrun.backends.triton.state import in_the_compiler, state
from specrun.model.checks import Level

FEWEST_FOR_WORKERS = 3  # kernels; fewer do not repay the forks
_built: set[str] = set()


@dataclass
class CompileJob:
    """One kernel to compile."""

    lock: str
    source: Any
    target: Any
    backend: Any
    options: Any
    programs: int = 1
    config: str | None = None  # the label of the one that a tuner was trying

    @property
    def claim(self) -> str:
        """A lock that is held for as long as some workers have this job on their list."""
        return f"claim {self.lock}"

    @cached_property
    def hash(self) -> str:
        """As `triton.compile` finds it."""
        options = self.backend.parse_options(dict(vars(self.options)))
        key = compiler.get_cache_key(self.source, self.backend, options, get_cache_invalidating_env_vars())
        return hashlib.sha256(key.encode()).hexdigest()

    def is_cached(self) -> bool:
        return bool(get_cache_manager(self.hash).get_group(f"{self.source.name[:150]}.json"))

    @cached_property
    def kernel(self) -> Any:
        with in_the_compiler():
            return compiler.compile(self.source, target=self.target, options=vars(self.options))


class CompileQueue:
    def __init__(self, launches: Launches) -> None:
        self._launches = launches
        self._jobs: dict[str, CompileJob] = {}
        self._programs = 1

    @contextmanager
    def open(self) -> Iterator[None]:
        """Meanwhile a launch only leaves its job here."""
        before, state.queue = state.queue, self
        try:
            yield
        finally:
            state.queue = before

    def take(self, run: Callable[..., Any], function: Any, args: Any, grid: Any, kwargs: dict[str, Any]) -> None:
        """`run` is Triton's own, which binds the arguments and then comes to `note`."""
        self._programs = 1
        with suppress(Exception):  # a faulty grid is for the launch itself to report
            named = dict(zip(function.arg_names, args, strict=False)) | kwargs
            self._programs = int(math.prod(grid(named) if callable(grid) else grid))
        run(function, *args, grid=grid, warmup=True, **kwargs)

    def note(
        self, function: Any, key: str, signature: Any, device: Any, constexprs: Any, options: Any, attrs: Any, *_: Any
    ) -> None:
        _, _, target, backend, _ = function.device_caches[device]
        source = function.ASTSource(function, signature, constexprs, attrs)
        lock = lock_of(function, key)
        job = CompileJob(lock, source, target, backend, options, config=self._launches.active_config)
        job = self._jobs.setdefault(lock, job)
        job.programs = max(job.programs, self._programs)

    def start_workers(self) -> compile_workers.Workers | None:
        """None if that is not worth it, or not possible."""
        jobs = [job for job in self._jobs.values() if not self._is_in_other_hands(job)]
        if len(jobs) < FEWEST_FOR_WORKERS or knobs.compilation.always_compile:
            return None
        uncompiled = [job for job in jobs if not job.is_cached()]
        untraced = [job for job in jobs if self._lacks_traced(job, job in uncompiled)]
        if max(len(uncompiled), len(untraced)) < FEWEST_FOR_WORKERS:
            return None
        tasks = [partial(self._compile, job, if_first) for job in uncompiled]
        tasks += [partial(self._assemble_traced, job) for job in _as_the_reruns_need_them(untraced)]
        return compile_workers.start([partial(self._in_a_fork, task) for task in tasks], self._launches.lock_file)

    def compile_all(self) -> None:
        """Returns once everything is compiled."""
        with suppress(Exception), ExitStack() as claims:  # the process that needs a kernel will meet the same error
            if workers := self.start_workers():
                for job in self._jobs.values():
                    claims.enter_context(if_first(self._launches.lock_file, job.claim))
                workers.wait()
                return
        for job in self._jobs.values():
            with suppress(Exception), self._launches.compiling():
                self._compile(job, exclusively)
                self._assemble_traced(job)

    def _is_in_other_hands(self, job: CompileJob) -> bool:
        """A process with an open GPU is slow to fork, and more workers would only wait for the first."""
        return is_held(self._launches.lock_file, job.claim)

    def _in_a_fork(self, task: Callable[[], None]) -> bool:
        devices.stand_in(self._launches.target)  # a kernel may ask the driver for its target
        before = self._launches.cache_misses
        task()
        return self._launches.cache_misses > before

    def _compile(self, job: CompileJob, locked: Callable[..., Any]) -> None:
        with locked(self._launches.lock_file, job.lock) as is_ours:
            if not is_ours and locked is if_first:
                return
            kernel = job.kernel
        if self._launches.depth is Depth.COMPILE_AHEAD:
            with suppress(Exception):  # no C compiler or no driver here: the process that needs it will say so
                _build_launcher(kernel, self._launches)

    def _lacks_traced(self, job: CompileJob, is_new: bool) -> bool:
        from specrun.backends.triton.trace.binary import is_assembled

        if not self._may_be_traced(job):
            return False
        return is_new or (self._surely_traced(job) and not is_assembled(job.hash))

    def _assemble_traced(self, job: CompileJob) -> None:
        from specrun.backends.triton.trace.binary import TracedBinary, is_assembled

        if not self._may_be_traced(job):
            return
        with exclusively(self._launches.lock_file, job.lock):  # another fork may still be compiling it
            binary = TracedBinary(job.kernel)
        if not is_assembled(job.kernel.hash) and (self._surely_traced(job) or binary.may_conflict(job.programs)):
            binary.cubin(self._launches)

    def _may_be_traced(self, job: CompileJob) -> bool:
        from specrun.backends.triton.trace import records

        runs = self._launches.depth in (Depth.RUN, Depth.COMPILE_AHEAD)
        return runs and job.target.backend == "cuda" and records.is_wanted(self._launches)

    def _surely_traced(self, job: CompileJob) -> bool:
        """As far as can be told without its PTX."""
        return self._launches.level is Level.THOROUGH or job.programs > 1


def lock_of(function: Any, key: str) -> str:
    """With the variant, or the mutants of one kernel would compile one after another."""
    return f"{function.__module__}{function.cache_key}{key}{state.variant}"


def _as_the_reruns_need_them(jobs: list[CompileJob]) -> list[CompileJob]:
    """The first config of every kernel, then the second. A kernel launched in two ways has two jobs for each."""
    turns: dict[str, dict[str, int]] = defaultdict(dict)
    for job in jobs:
        of_the_kernel = turns[job.source.name]
        of_the_kernel.setdefault(job.config or job.lock, len(of_the_kernel))
    return sorted(jobs, key=lambda job: turns[job.source.name][job.config or job.lock])


def _build_launcher(kernel: Any, launches: Launches) -> None:
    """Triton makes these with a C compiler on first use. None needs an open GPU."""
    if launches.target.kind != "cuda":
        return
    from triton.backends.nvidia import driver as nvidia  # a port of Triton may lack it

    _build_once("utilities", nvidia.CudaUtils, launches)
    if not hasattr(nvidia, "make_launcher"):  # later Tritons share one launcher
        return
    # The launcher does not depend on what a pointer points to.
    signature = str(["*" if str(kind).startswith("*") else kind for kind in kernel.src.signature.values()])
    _build_once(signature, partial(nvidia.CudaLauncher, kernel.src, kernel.metadata), launches)


def _build_once(key: str, build: Callable[[], object], launches: Launches) -> None:
    if key not in _built:
        _built.add(key)
        with if_first(launches.lock_file, key) as is_first:
            if is_first:
                build()
