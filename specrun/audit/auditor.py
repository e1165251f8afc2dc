"""Listens to the launches of a program, and checks them in two ways.

- Each distinct launch is judged in full, on copies of its tensors as they are before it.
- A fence checks each access of the program's own launch, and withholds one that strays.

In the interpreter every launch is fenced, and judged afterwards. On a GPU a fence means another binary and a wait. So
there the judging comes first, and a launch that has passed it is made just as the program wrote it.

Nothing can be run or read while a CUDA graph is captured. A captured launch has the outcome of the like launch that
warmed it up. If there was none, it is judged after the graph's first replay, on what its tensors held in that replay.
"""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import TypeVar

import torch
import triton

import specrun
from specrun.audit import fingerprints
from specrun.audit.audited import Audited
from specrun.backends.kernel_code import text_with_helpers
from specrun.backends.launch import Launch
from specrun.backends.triton import graphs, replaying
from specrun.backends.triton.fence import Fence, fenced
from specrun.engine.exceptions import own_failure
from specrun.model.checks import Level
from specrun.model.location import Location, place
from specrun.model.notes import RUN, Advice, NotChecked, Weak
from specrun.model.outcome import STRAYS, Finding, Kind, Outcome, Verdict
from specrun.model.signals import DeviceFault, OwnFailure, SpecError, Unsupported
from specrun.model.target import Target
from specrun.subjects.device import device_fault
from specrun.subjects.launch import quiet, regions
from specrun.subjects.launch.copies import Original, originals_of, require_room
from specrun.subjects.launch.front import judge_beforehand, judge_launch
from specrun.subjects.launch.snapshots import snapshot_of
from specrun.subjects.launch.subject import as_a_limit
from specrun.subjects.launch.tables import Tables, tables_of
from specrun.util.tracebacks import caller_outside

T = TypeVar("T")
MOST_CONTENTS = 8  # of launches in one test that differ in nothing else, as a training loop's do
_AFTER_A_FAULT = ("the GPU has faulted before it", "after-a-fault")
_NOT_THE_CALLER = (
    *(os.path.dirname(str(package.__file__)) + os.sep for package in (torch, triton, specrun)),
    contextmanager.__code__.co_filename,
)


class Auditor:
    def __init__(
        self,
        level: Level,
        why_skipped: Callable[[str, str, Target], str | None],
        noted: Callable[[Audited], None],
        is_expected: Callable[[str, str, Target], bool],
    ) -> None:
        """`noted` is called as soon as a launch has been counted.

        The others are given a kernel's name and file. `is_expected`: a rule of known failures covers its findings.
        """
        self._level, self._why_skipped, self._noted, self._is_expected = level, why_skipped, noted, is_expected
        self._outcomes: dict[Hashable, tuple[object, Outcome]] = {}  # with the kernel, whose id is in the key
        self._contents: dict[Hashable, set[Hashable]] = defaultdict(set)  # by form, in this test
        self._latest: dict[Hashable, Outcome | None] = {}  # by form; None if it was made and never judged
        self._audited: dict[Hashable, Audited] = {}
        self._misread: set[Location | None] = set()  # accesses that have strayed in a fence and not on copies
        self._has_faulted = False

    def take(self) -> list[Audited]:
        """What has been launched since the last time."""
        audited, self._audited = self._audited, {}
        self._contents.clear()
        return list(audited.values())

    def around(self, launch: Launch) -> AbstractContextManager[None]:
        """A launch that raises is the program's business, unless it strayed. Nothing that goes wrong here is raised."""
        return self._around_captured(launch) if quiet.is_capturing() else self._around_made(launch)

    @contextmanager
    def _around_captured(self, launch: Launch) -> Iterator[None]:
        prepared = self._guarded(partial(self._prepare_captured, launch))
        yield
        if isinstance(prepared, Outcome):
            self._note(launch, prepared, 0)
        else:
            graphs.after_first_replay(partial(self._judge_snapshot, prepared))

    def _prepare_captured(self, launch: Launch) -> Outcome | Launch:
        """Its outcome, or else a snapshot of it."""
        self._require_reach(launch)
        if _has_no_programs(launch):
            return Outcome(Verdict.PASSED)
        tensors = fingerprints.tensors_of(launch)
        form = fingerprints.form_of(launch, tensors)
        # Inductor's own graphs refuse memory in their pool that they do not know of.
        if form not in self._latest and not launch.is_inductors:
            return snapshot_of(launch)
        if not (outcome := self._latest.get(form)):
            raise Unsupported("it is captured in a CUDA graph, and no like launch could be checked", "cuda-graph")
        if outcome.verdict is Verdict.PASSED and not all(each.is_floating_point() for each in tensors.values()):
            gap = NotChecked("cuda-graph", "integer tensors as the replays of a CUDA graph fill them", check=RUN)
            return replace(outcome, unchecked=(*outcome.unchecked, gap))
        return outcome

    def _judge_snapshot(self, snapshot: Launch) -> None:
        with self.around(replace(snapshot, left_out=True)):
            pass  # the graph has made the launch

    @contextmanager
    def _around_made(self, launch: Launch) -> Iterator[None]:
        started = time.perf_counter()
        with quiet.peak_kept():
            finish = self._guarded(partial(self._prepare, launch))
            fence, seconds = self._fence_for(launch, finish), time.perf_counter() - started
            try:
                with fenced(fence) if fence else nullcontext():
                    yield
                started = time.perf_counter()
                outcome = finish if isinstance(finish, Outcome) else self._guarded(finish)
            except BaseException as error:  # Ctrl-C and a test's timeout too, which must not wait for the GPU
                if fence and fence.finding:
                    self._note(launch, Outcome(Verdict.FAILED, (fence.finding,)), seconds)
                elif isinstance(error, Exception) and (fault := self._own_fault(launch, finish)):
                    self._note(launch, fault, seconds)
                raise
        assert isinstance(outcome, Outcome)
        if fence and fence.finding:
            outcome = self._with_stray(outcome, fence.finding, is_fresh=not isinstance(finish, Outcome))
        else:
            outcome = self._own_fault(launch, outcome) or outcome
        self._note(launch, outcome, seconds + time.perf_counter() - started)

    def _fence_for(self, launch: Launch, judged: Outcome | Callable[[], Outcome]) -> Fence | None:
        if not launch.is_interpreted:
            has_passed = isinstance(judged, Outcome) and judged.verdict is Verdict.PASSED
            if has_passed or not self._can_wait_for(launch) or not self._level.includes(Level.STANDARD):
                return None
        name, file, target = _as_rules_see(launch)
        is_known = self._why_skipped(name, file, target) or self._is_expected(name, file, target)
        return Fence(regions.whole_storages if is_known else regions.own_elements, target, quiet.unobserved)

    def _can_wait_for(self, launch: Launch) -> bool:
        """Whether it is a launch on a GPU that the audit may wait for. A skipped one may wait for the host itself."""
        if launch.is_interpreted or launch.out_of_reach or self._has_faulted:
            return False
        return not self._why_skipped(*_as_rules_see(launch))

    def _own_fault(self, launch: Launch, judged: Outcome | Callable[[], Outcome]) -> Outcome | None:
        """The outcome of a launch that has just cost the process its GPU, itself or on its copies."""
        if isinstance(judged, Outcome) and judged.verdict is Verdict.CRASHED:
            return judged
        if not self._can_wait_for(launch):
            return None
        with quiet.unobserved():
            fault = device_fault()
        return self._faulted(fault, "") if fault else None

    def _with_stray(self, outcome: Outcome, stray: Finding, *, is_fresh: bool) -> Outcome:
        """`is_fresh`: the outcome is of this very launch. Then it has the say, as the copies compute as a GPU does."""
        if is_fresh and outcome.verdict is Verdict.PASSED:
            self._misread.add(stray.at)
        if outcome.findings:
            is_told = is_fresh or any(each.kind in STRAYS for each in outcome.findings)
            if is_told:
                return outcome
            return replace(outcome, verdict=Verdict.FAILED, findings=(stray, *outcome.findings))
        if not stray.at or stray.at not in self._misread:
            return replace(outcome, verdict=Verdict.FAILED, reason="", findings=(stray,))
        text = (
            f"an access at {place(stray.at)} left {stray.output} and was withheld, but does not stray on copies of the "
            "arguments: Triton's interpreter may differ from a GPU here, as it does for `and` of two masks"
        )
        return replace(outcome, weaknesses=(*outcome.weaknesses, Weak("strays-only-in-place", text, check="bounds")))

    def _guarded(self, step: Callable[[], T]) -> T | Outcome:
        try:
            return self._attempt(step)
        except Unsupported as why:
            return _not_checked(why)
        except SpecError as error:
            return Outcome(Verdict.ERROR, (error.finding,))
        except OwnFailure as failure:
            return Outcome(Verdict.ERROR, (own_failure("a launch could not be judged", failure, None),))

    def _attempt(self, step: Callable[[], T]) -> T:
        try:
            with quiet.unobserved():
                return step()
        except Exception as error:
            if quiet.is_gpu_open() and not quiet.is_capturing() and device_fault():
                self._has_faulted = True
                raise Unsupported(*_AFTER_A_FAULT) from None
            raise as_a_limit(error, has_worked=True) from None

    def _require_reach(self, launch: Launch) -> None:
        if reason := self._why_skipped(*_as_rules_see(launch)):
            raise Unsupported(reason, "known-skip")
        if launch.out_of_reach:
            raise Unsupported(launch.out_of_reach, "inductor")
        if replaying.has_bare_addresses(launch):
            raise Unsupported("it is given addresses in place of tensors", "unusual-tensor")
        if self._has_faulted:
            raise Unsupported(*_AFTER_A_FAULT)

    def _prepare(self, launch: Launch) -> Outcome | Callable[[], Outcome]:
        """The outcome if it is known already, else what will give it once the launch has been made."""
        self._require_reach(launch)
        if _has_no_programs(launch):
            return Outcome(Verdict.PASSED)
        tensors = fingerprints.tensors_of(launch)
        form = fingerprints.form_of(launch, tensors)
        self._remember(launch, form, self._latest.get(form))
        if len(self._contents[form]) > MOST_CONTENTS:
            raise Unsupported(f"it has been made with {MOST_CONTENTS} other sets of values before", "repeated")
        tables = tables_of(launch, tensors)  # only now, as it may search all objects of the process
        tensors |= tables.targets
        arguments = tuple(launch.arguments.values())
        require_room(tensors, arguments, is_interpreted=launch.is_interpreted)
        content = fingerprints.layouts_of(tensors), fingerprints.content_of(launch, tensors)
        self._contents[form].add(content)
        if (form, content) in self._outcomes:
            self._remember(launch, form, outcome := self._outcomes[form, content][1])
            return outcome
        if launch.is_interpreted:
            return partial(self._judge, launch, (form, content), originals_of(tensors, arguments, None), tables)
        if device_fault():
            self._has_faulted = True
            raise Unsupported(*_AFTER_A_FAULT)
        originals = originals_of(tensors, arguments, triton.runtime.driver.active.get_active_torch_device())
        self._remember(launch, form, outcome := self._judge(launch, (form, content), originals, tables))
        return outcome

    def _remember(self, launch: Launch, form: Hashable, outcome: Outcome | None) -> None:
        """A snapshot warms nothing up, so the next graph gets one of its own."""
        if not launch.left_out:
            self._latest[form] = outcome

    def _judge(self, launch: Launch, key: Hashable, originals: list[Original], tables: Tables) -> Outcome:
        judge = judge_launch if launch.is_interpreted else judge_beforehand
        try:
            with quiet.unheard() if "print" in text_with_helpers(launch.function) else nullcontext():
                outcome = judge(launch, originals, tables, self._level)
        except Unsupported as why:
            outcome = _not_checked(why)
        except DeviceFault as fault:
            return self._faulted(fault, "; on copies of its arguments")
        finally:
            originals.clear()  # before the peak of memory is put back
        self._outcomes[key] = launch.kernel, outcome
        return outcome

    def _faulted(self, fault: DeviceFault, remark: str) -> Outcome:
        self._has_faulted = True
        if "device-side assert" in str(fault):  # which a test may expect
            return _not_checked(Unsupported("a device-side assert refused its input", "refused-on-device"))
        hints = (
            Advice("use-interpreter"),
            Advice("restart", "this process has lost its GPU, so its later launches fail too"),
        )
        return Outcome(Verdict.CRASHED, (Finding(Kind.FAULT, f"device fault: {fault}{remark}", hints=hints),))

    def _note(self, launch: Launch, outcome: Outcome, seconds: float) -> None:
        function, target = launch.function, replaying.target_of(launch.is_interpreted)
        at = Location(function.__code__.co_filename, function.__code__.co_firstlineno)
        said = tuple((each.kind, each.at, each.output) for each in outcome.findings)
        key = (at, said, outcome.reason, outcome.unchecked, outcome.weaknesses, outcome.binaries)
        if key not in self._audited:
            name, outcome = function.__name__, _with_origin(outcome, launch)
            is_generated = str(function.__module__).startswith("torch._inductor") and name.startswith("triton_")
            self._audited[key] = Audited(name, at, target, outcome, function, is_generated)
        self._audited[key].count += 1
        self._audited[key].seconds += seconds
        self._noted(self._audited[key])


def _as_rules_see(launch: Launch) -> tuple[str, str, Target]:
    """What a rule of known failures is matched with: the kernel's name, its file and the target."""
    function = launch.function
    return function.__name__, function.__code__.co_filename, replaying.target_of(launch.is_interpreted)


def _has_no_programs(launch: Launch) -> bool:
    return 0 in replace(launch, config=launch.tuner and launch.tuner.configs[0]).sizes()


def _not_checked(why: Unsupported) -> Outcome:
    gap = NotChecked(why.code, f"the whole launch: {why}", check=RUN)
    return Outcome(Verdict.SKIPPED, reason=str(why), unchecked=(gap,))


def _with_origin(outcome: Outcome, launch: Launch) -> Outcome:
    if not outcome.findings:
        return outcome
    generated = os.environ.get("TORCHINDUCTOR_CACHE_DIR") if launch.is_inductors else None  # Inductor sets it
    caller = place(caller_outside((*_NOT_THE_CALLER, generated) if generated else _NOT_THE_CALLER))
    with quiet.unobserved():
        made = (f"launch:  {fingerprints.describe(launch)}", f"from:    {caller}")

    def placed(hint: Advice) -> Advice:
        return replace(hint, text=f"{hint.text} at {caller}") if hint.code == "make-contiguous" else hint

    findings = (
        replace(each, details=(*each.details, *made), hints=tuple(map(placed, each.hints))) for each in outcome.findings
    )
    return replace(outcome, findings=tuple(findings))
