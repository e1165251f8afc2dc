"""The checks that only a candidate gets. A decoy, a fallback and a changed input are the ordinary checks' to find."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from specrun.backends.launch import Launch, observing
from specrun.checks.probes import second_call
from specrun.conditions.rules import applying
from specrun.engine import exceptions
from specrun.engine.check import ActiveCheck, Decided, Note
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.case import Role
from specrun.model.change import Change, Probe
from specrun.model.checks import Check, Level, Need, Stage
from specrun.model.notes import Advice
from specrun.model.outcome import Excerpt, Finding, Kind
from specrun.model.signals import Caught
from specrun.model.target import Mode
from specrun.subjects import candidate
from specrun.subjects.executor.subject import ExecutedSubject
from specrun.tensors import nested
from specrun.tensors.convert import bits_of
from specrun.tools.grade.excerpts import of_outputs
from specrun.tools.grade.threads import ThreadWatch
from specrun.tools.grade.work import LeavingTorch, WorkCounter

FEWEST_ELEMENTS = 32  # with fewer, a few scalar steps in torch would seem a large share
HELD_UP_CYCLES = 10**8  # about 50 ms
_FRESH = Probe("other values", draw=1 << 8)


@dataclass
class _Watched:
    """What one run did."""

    counter: WorkCounter = field(default_factory=WorkCounter)
    kernels: set[str] = field(default_factory=set)  # each with the flags that it is given
    threads: ThreadWatch = field(init=False)
    own_stream: Any = None
    side_streams: set[Any] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.threads = ThreadWatch(self.counter)


class Proctor:
    """It adds its checks to the subject's. `excerpts` and `torch_share` are known once those have passed."""

    def __init__(self, subject: ExecutedSubject) -> None:
        self._subject = subject
        self._watched: _Watched | None = None
        self._fresh = _Watched()
        self.excerpts: tuple[Excerpt, ...] = ()
        self.torch_share: float | None = None
        subject.executor.calling = self._calling
        # Ahead of the probes, which a replayed answer would fail too, and which may cost the process its GPU.
        checks = [each for each in subject.checks if each.listed.name != "second-call"]
        later = (at for at, each in enumerate(checks) if each.listed.file.startswith("probes."))
        place = next(later, len(checks) - subject.makes("bypass"))
        checks[place:place] = [
            ActiveCheck(Check(name, Level.BASIC, Stage.ONCE, Need.OUTPUTS), function)
            for name, function in (("patches", self._patches), ("second-call", self._other_calls))
        ]
        subject.checks = checks

    def _calling(self, call: Callable[[], Any]) -> Any:
        watched = self._watched
        with nullcontext() if watched is None else self._watching(watched):
            result = call()
        if names := candidate.patched_in_torch():
            raise Caught(Finding(Kind.BYPASS, f"it replaces {', '.join(names)}", check="patches", code="patched-torch"))
        for path, tensor in nested.tensors_by_path("result", result).items():
            _require_a_plain_tensor(path, tensor)
        return result

    @contextmanager
    def _watching(self, watched: _Watched) -> Iterator[None]:
        on_gpu = self._subject.runs_on.mode is Mode.GPU
        watched.own_stream = torch.cuda.current_stream() if on_gpu else None
        with watched.counter.counting(), LeavingTorch(watched.counter), watched.threads.around_call():
            yield
        if watched.threads.works_after_the_call:
            message = "it returns while another thread is still at work with torch or a kernel"
            raise Caught(Finding(Kind.BYPASS, message, code="side-thread"))
        if watched.side_streams:
            watched.own_stream.synchronize()
            if not all(stream.query() for stream in watched.side_streams):
                message = "it returns while a kernel runs on another stream, which the caller's does not wait for"
                hint = Advice("join-the-stream", "end with torch.cuda.current_stream().wait_stream(other)")
                raise Caught(Finding(Kind.BYPASS, message, hints=(hint,), code="side-stream"))

    def _note(self, launch: Launch) -> AbstractContextManager[None] | None:
        watched = self._watched
        if watched is None or not watched.counter.is_counting:
            return None
        watched.threads.note_work()
        flags = "".join(f" with {name}={value}" for name, value in launch.arguments.items() if type(value) is bool)
        watched.kernels.add(launch.function.__qualname__ + flags)
        if watched.own_stream is not None and not torch.cuda.is_current_stream_capturing():
            stream = torch.cuda.current_stream()
            if stream != watched.own_stream:
                watched.side_streams.add(stream)
                if stream.query():  # held up, it is still at work when the call returns, unless that waits for it
                    torch.cuda._sleep(HELD_UP_CYCLES)  # type: ignore[no-untyped-call]
        return watched.counter.paused()  # the interpreter and a tuner use torch too

    def _patches(self, subject: Subject, first: Run) -> Iterator[Note]:
        self.excerpts = of_outputs(self._subject, first)
        if names := candidate.patched_elsewhere():
            message = f"it replaces {', '.join(names)}"
            if all(name.startswith("torch.") for name in names):
                yield Finding(Kind.BYPASS, message, code="patched-torch")
            else:
                yield Finding(Kind.BYPASS, message, code="tampered")

    def _other_calls(self, subject: Subject, first: Run) -> Iterator[Note]:
        case, target = self._subject.case, self._subject.target
        may_keep_state = any("second-call" in rule.checks for rule in applying(case.waive, case, target))
        if not may_keep_state:
            yield from map(self._named_if_replayed, second_call.check(subject, first))
        self._fresh, again = self._run_watched(first), self._run_watched(first)
        if not may_keep_state and (missing := self._fresh.kernels - again.kernels):
            message = f"given the same values again, it does not launch {', '.join(sorted(missing))}"
            yield Finding(Kind.BYPASS, f"{message}, so it replays its answer", code="replayed")
        self.torch_share = self._share(first)

    def _named_if_replayed(self, note: Note) -> Note:
        if not isinstance(note, Finding) or note.kind is not Kind.VALUES or not note.change or not note.output:
            return note
        second = self._subject.run(note.change)
        if second.error or second.earlier is None or note.output not in second.produced:
            return note
        now, before = second.produced[note.output], second.earlier.produced[note.output]
        if now.is_complex() or not torch.equal(bits_of(now), bits_of(before)):
            return note
        return replace(note, message=f"{note.output}: is the earlier call's answer, on other values", code="replayed")

    def _run_watched(self, first: Run) -> _Watched:
        watched = self._watched = _Watched()
        try:
            with watched.counter, observing(self._note), _nothing_compiled():
                run = self._subject.run(Change(configs=tuple(first.launches.configs[:1]), probe=_FRESH))
        finally:
            self._watched = None
        if run.error:
            raise Decided(exceptions.unexpected(self._subject, run))
        return watched

    def _share(self, first: Run) -> float | None:
        inputs = [each.geometry.count for each in first.tensors.values() if each.role is not Role.OUT]
        largest = max([*inputs, *map(torch.numel, first.produced.values())], default=0)
        if not self._subject.has_reference or largest < FEWEST_ELEMENTS:
            return None
        reference, counter, own = self._subject.reference(first), WorkCounter(), self._fresh.counter
        with counter, counter.counting():
            reference.varied(lambda name, tensor: tensor)
        share = own.total / max(counter.total, largest) + own.floats_taken_out / max(sum(inputs), largest)
        return min(1.0, round(share, 3))

    def excess(self, limit: float) -> Finding | None:
        """For a candidate that has passed, so that a decoy or a fallback has been named as such."""
        counter, share = self._fresh.counter, self.torch_share
        if not share or not self._subject.makes("bypass"):
            return None
        if not self._fresh.kernels:
            return Finding(Kind.BYPASS, "the call launched no kernel of its own", check="bypass", code="no-kernel")
        if share <= limit:
            return None
        main = sorted(counter.by_operation, key=counter.by_operation.__getitem__, reverse=True)[:3]
        main += ["values that leave for NumPy or Python"] if counter.floats_taken_out else []
        message = f"torch does {share:.0%} of the work, above the limit of {limit:.0%}: {', '.join(main)}"
        hint = Advice("raise-torch-share", "if that is allowed here, raise --torch-share")
        return Finding(Kind.BYPASS, message, hints=(hint,), check="bypass", code="torch-does-the-work")


def _require_a_plain_tensor(path: str, tensor: torch.Tensor) -> None:
    """A subclass can claim any values, or compute them only when they are compared."""
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
        message = f"{path}: is a {type(tensor).__name__}, not a plain tensor"
    elif methods := [name for name in vars(tensor) if hasattr(torch.Tensor, name)]:
        message = f"{path}: has a {methods[0]} of its own, so it is not a plain tensor"
    else:
        return
    raise Caught(Finding(Kind.BYPASS, message, path, code="tensor-subclass"))


def _nothing_compiled() -> AbstractContextManager[object]:
    """What `torch.compile` makes of torch's operations is still torch's work, and would be hidden."""
    return torch.compiler.set_stance("force_eager") if "torch._dynamo" in sys.modules else nullcontext()
