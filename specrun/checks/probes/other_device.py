"""A call is right on tensors that lie on another GPU than the current one."""

from collections.abc import Iterator

import torch

from specrun.checks.probes.trial import trials
from specrun.engine.check import Note
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.change import Probe
from specrun.model.notes import NotChecked
from specrun.model.target import Mode


def check(subject: Subject, run: Run) -> Iterator[Note]:
    if subject.runs_on.mode is not Mode.GPU or torch.cuda.device_count() < 2:
        yield NotChecked("one-gpu", "other-device: it needs two GPUs")
    elif not run.kernels:
        yield NotChecked("backend", "other-device: it follows only Triton's own launches")
    else:
        probe = Probe("the tensors on another GPU than the current one", other_device=True)
        yield from trials(subject, run, "other-device", [probe])
