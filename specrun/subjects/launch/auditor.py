"""Listens to the launches of a test suite, and checks each distinct one after the test's own has been made."""

import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from types import FrameType

import torch
import triton

import specrun
from specrun.backends.triton import replaying
from specrun.backends.triton.intercepting import Intercepted
from specrun.model.checks import Level
from specrun.model.location import Location, place
from specrun.model.outcome import Finding, Kind, Outcome, Verdict
from specrun.model.signals import DeviceFault, Unsupported
from specrun.model.target import Target
from specrun.subjects.device import device_fault
from specrun.subjects.launch import likeness, quiet
from specrun.subjects.launch.copies import Original, originals_of
from specrun.subjects.launch.judging import judge_launch, why_not

MOST_CONTENTS = 8  # of launches in one test that differ in nothing else, as a training loop's do
_NOT_THE_CALLER = (
    *(os.path.dirname(str(package.__file__)) + os.sep for package in (torch, triton, specrun)),
    contextmanager.__code__.co_filename,
)


@dataclass
class Audited:
    """The launches of one kernel, in one test, that came to the same outcome."""

    kernel: str
    at: Location
    target: Target
    outcome: Outcome
    function: Callable[..., object] | None = None  # the kernel without its decorators
    count: int = 0
    seconds: float = 0.0


class Auditor:
    def __init__(self, level: Level, why_skipped: Callable[[str, str, Target], str | None]) -> None:
        """`why_skipped` is given a kernel's name and file."""
        self._level, self._why_skipped = level, why_skipped
        self._outcomes: dict[Hashable, tuple[object, Outcome]] = {}  # with the kernel, whose id is in the key
        self._contents: dict[Hashable, set[Hashable]] = defaultdict(set)  # by form, in this test
        self._audited: dict[Hashable, Audited] = {}
        self._has_faulted = False

    def take(self) -> list[Audited]:
        """What has been launched since the last time."""
        audited, self._audited = self._audited, {}
        self._contents.clear()
        return list(audited.values())

    @contextmanager
    def around(self, launch: Intercepted) -> Iterator[None]:
        """A launch that raises is the test's own business. Nothing that goes wrong here reaches the test."""
        started = time.perf_counter()
        with quiet.peak_kept():
            finish = self._guarded(partial(self._prepare, launch))
            seconds = time.perf_counter() - started
            yield
            started = time.perf_counter()
            outcome = finish if isinstance(finish, Outcome) else self._guarded(finish)
        assert isinstance(outcome, Outcome)
        self._note(launch, outcome, seconds + time.perf_counter() - started)

    def miss(self, kernel: str, at: Location, reason: str) -> None:
        """Counts a launch that cannot be intercepted."""
        skipped = Audited(kernel, at, replaying.current_target(), Outcome(Verdict.SKIPPED, reason=reason))
        self._audited.setdefault((kernel, at), skipped).count += 1

    def _guarded(self, step: Callable[[], Outcome | Callable[[], Outcome]]) -> Outcome | Callable[[], Outcome]:
        try:
            with quiet.unobserved():
                return step()
        except (Exception, Unsupported) as error:
            return Outcome(Verdict.SKIPPED, reason=why_not(error))

    def _prepare(self, launch: Intercepted) -> Outcome | Callable[[], Outcome]:
        """The outcome if it is known already, else what will give it once the launch has been made."""
        target, function = replaying.target_of(launch.is_interpreted), launch.function
        if reason := self._why_skipped(function.__name__, function.__code__.co_filename, target):
            raise Unsupported(reason)
        if quiet.is_capturing():
            raise Unsupported("it is captured in a CUDA graph")
        if self._has_faulted:
            raise Unsupported("the GPU has faulted before it")
        if 0 in launch.sizes():
            return Outcome(Verdict.PASSED)
        tensors = likeness.tensors_of(launch)
        form = likeness.form_of(launch, tensors)
        if len(self._contents[form]) > MOST_CONTENTS:
            raise Unsupported(f"the test has made it with {MOST_CONTENTS} other sets of values before")
        self._contents[form].add(content := likeness.content_of(launch, tensors))
        if (form, content) in self._outcomes:
            return self._outcomes[form, content][1]
        if launch.is_interpreted:
            return partial(self._finish, launch, (form, content), originals_of(tensors, torch.device("cpu")))
        if device_fault():
            self._has_faulted = True
            raise Unsupported("the GPU has faulted before it")
        originals = originals_of(tensors, torch.device("cuda", torch.cuda.current_device()))
        return partial(self._finish, launch, (form, content), originals)

    def _finish(self, launch: Intercepted, key: Hashable, originals: list[Original]) -> Outcome:
        if not launch.is_interpreted and (own := device_fault()):
            return self._faulted(own, "")
        try:
            with quiet.unheard():
                outcome = judge_launch(launch, originals, self._level)
        except DeviceFault as fault:
            return self._faulted(fault, "; on copies of its arguments, where the test's own launch had none")
        finally:
            originals.clear()  # before the peak of memory is put back
        self._outcomes[key] = launch.kernel, outcome
        return outcome

    def _faulted(self, fault: DeviceFault, remark: str) -> Outcome:
        self._has_faulted = True
        if "device-side assert" in str(fault) and not remark:  # which a test may expect
            return Outcome(Verdict.SKIPPED, reason="a device-side assert refused its input")
        hints = (
            "with TRITON_INTERPRET=1 the audit gives the line and the address of a stray access",
            "this process has lost its GPU, so its later tests fail too",
        )
        return Outcome(Verdict.CRASHED, (Finding(Kind.FAULT, f"device fault: {fault}{remark}", hints=hints),))

    def _note(self, launch: Intercepted, outcome: Outcome, seconds: float) -> None:
        function, target = launch.function, replaying.target_of(launch.is_interpreted)
        at = Location(function.__code__.co_filename, function.__code__.co_firstlineno)
        said = tuple((each.kind, each.at, each.output) for each in outcome.findings)
        key = (at, said, outcome.reason, outcome.unchecked, outcome.weaknesses)
        if key not in self._audited:
            self._audited[key] = Audited(function.__name__, at, target, _with_origin(outcome, launch), function)
        self._audited[key].count += 1
        self._audited[key].seconds += seconds


def _with_origin(outcome: Outcome, launch: Intercepted) -> Outcome:
    if not outcome.findings:
        return outcome
    with quiet.unobserved():
        made = (f"launch:  {likeness.describe(launch)}", f"from:    {place(_caller())}")
    return replace(outcome, findings=tuple(replace(each, details=(*each.details, *made)) for each in outcome.findings))


def _caller() -> Location:
    frame: FrameType = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_NOT_THE_CALLER):
        frame = frame.f_back
    return Location(frame.f_code.co_filename, frame.f_lineno)
