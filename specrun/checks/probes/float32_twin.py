"""A 16-bit case is right in float32 too, which shows the small errors that 16 bits hide."""

from collections.abc import Iterator

import torch

from specrun.checks.probes.trial import trials
from specrun.engine.check import NotChecked, Note
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.change import Probe

_16_BITS = (torch.float16, torch.bfloat16)
TWIN = Probe("float32 in place of 16 bits", twin=True)


def check(subject: Subject, run: Run) -> Iterator[Note]:
    if not any(tensor.dtype in _16_BITS for tensor in run.tensors.values()):
        return
    if subject.has_reference and not subject.reference(run).is_upcast:
        yield NotChecked("float32-twin: with `upcast: false` the reference is meant for 16 bits")
    else:
        yield from trials(subject, run, "float32-twin", [TWIN])
