"""In a worker: what one run of a test launches and compares, and how it ends."""

import inspect
import traceback
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import CodeType

import torch

from specrun.backends.launch import Launch
from specrun.backends.workload import Tally, whole_numbers
from specrun.model.location import Location
from specrun.parametrised.comparisons import Comparisons, frames_within
from specrun.parametrised.runs import End, Launching, RunRequest, RunResult
from specrun.subjects.launch import quiet
from specrun.util.wording import shorten

_MOST_LAUNCHES = 200  # that are looked at closely
_MOST_INDICES = 256


class WatchedRun:
    def __init__(self, request: RunRequest, test: CodeType | None, tell: Callable[[Launching], None]) -> None:
        self.request, self._test, self._tell = request, test, tell
        self.comparisons = Comparisons(test, request.watched)
        self._tally = Tally()
        self._kernel: Launching | None = None
        self._grids: list[tuple[int, ...]] = []
        self._inputs = 0
        self._raised_by_a_launch: BaseException | None = None

    @contextmanager
    def around(self, launch: Launch) -> Iterator[None]:
        code = launch.function.__code__
        kernel = Launching(launch.function.__name__, Location(code.co_filename, code.co_firstlineno))
        if kernel != self._kernel:
            self._tell(kernel)
        self._kernel = kernel
        launch.left_out |= self.request.without_launches
        with self.comparisons.during_launch(launch.tensors):
            if len(self._grids) < _MOST_LAUNCHES and not launch.is_inductors:
                with quiet.unobserved():
                    self._look_at(launch)
            try:
                yield
            except BaseException as error:
                self._raised_by_a_launch = error
                raise

    def _look_at(self, launch: Launch) -> None:
        with self._tally.around(launch):
            for config in launch.tuner.configs if launch.tuner else ():
                self._tally.blocks.update(whole_numbers(config.kwargs.values()))
        with suppress(Exception):  # a faulty grid is for the launch itself to report
            self._grids.append(launch.sizes())
        given = [*launch.arguments.values(), *launch.options.values()]
        for frame in frames_within(self._test):
            if frame.f_code is not self._test:
                arguments = inspect.getargvalues(frame)
                given += [arguments.locals.get(name) for name in arguments.args]
        self._inputs = zlib.crc32(repr([_plain(value) for value in given]).encode(), self._inputs)

    def result(self, error: BaseException | None, is_assertion: bool, has_lost_the_gpu: bool) -> RunResult:
        if has_lost_the_gpu or (error and error is self._raised_by_a_launch):
            end = End.CUT_SHORT
        else:
            end = End.PASSED if error is None else End.ASSERTED if is_assertion else End.RAISED
        frames = list(traceback.walk_tb(error.__traceback__)) if error else []
        own = [Location(frame.f_code.co_filename, line) for frame, line in frames if frame.f_code is self._test]
        return RunResult(
            end,
            said=shorten(f"{type(error).__name__}: {error}".partition("\n")[0], 200) if error else "",
            at=own[-1] if own else None,
            compared=self.comparisons.results(end is End.ASSERTED) if end in (End.PASSED, End.ASSERTED) else (),
            asserts_on_a_tensor=bool(own) and self.comparisons.last_read_at == (own[-1],),
            workload=self._tally.workload(()),
            inputs=self._inputs,
            grids=tuple(self._grids),
            kernel=self._kernel,
        )


def _plain(value: object) -> object:
    if isinstance(value, torch.Tensor):
        holds_indices = not value.is_floating_point() and value.numel() <= _MOST_INDICES and not quiet.is_capturing()
        with suppress(RuntimeError):  # it has no plain memory
            return value.dtype, value.shape, holds_indices and value.tolist()
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    return value if isinstance(value, int | float | str | torch.dtype) else None
