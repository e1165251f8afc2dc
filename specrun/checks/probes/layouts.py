"""A call is right, or refuses, whatever the strides of an input or of the cotangent."""

import gc
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import torch

from specrun.backends.locks import exclusively
from specrun.backends.protocol import Launches
from specrun.checks.probes.trial import trials
from specrun.engine.check import Note
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.case import Role
from specrun.model.change import Probe
from specrun.model.notes import NotChecked
from specrun.model.outcome import Finding
from specrun.model.target import Mode
from specrun.tensors.layouts import EXPANDED, FARTHER, geometry
from specrun.tensors.living import free_on_the_gpu
from specrun.tensors.operand import Operand

_ORDINARY = ("transposed", "padded", "strided", "misaligned")
FEW_FAR_ROWS = 2**15  # each has guard zones of its own; those of many more take up all the memory between them


def check(subject: Subject, run: Run) -> Iterator[Note]:
    notes = list(trials(subject, run, "layouts", [*_of_inputs(subject), *_of_cotangents(run)]))
    far = [
        name for name in subject.freedom.layouts if geometry(subject.tensors[name].geometry.shape, FARTHER).far_pitch
    ]
    if far and not any(isinstance(note, Finding) for note in notes):
        with turn_for_gigabytes(subject, run.launches):
            fitting = [name for name in far if _has_room_for_guards(subject, subject.tensors[name])]
            if fitting != far:
                notes.append(NotChecked("no-memory", "layouts: memory is short for so many rows beyond element 2^31"))
            notes += trials(subject, run, "layouts", map(_with_far_rows, fitting))
    yield from notes


@contextmanager
def turn_for_gigabytes(subject: Subject, launches: Launches) -> Iterator[None]:
    """A far tensor spans tens of gigabytes. A few of them at once would leave every other runner short of memory."""
    if subject.runs_on.mode is not Mode.GPU:
        yield
        return
    with exclusively(launches.lock_file, f"far tensors on GPU {os.environ.get('CUDA_VISIBLE_DEVICES')}"):
        yield
        gc.collect()
        with suppress(RuntimeError):  # after a device fault, which is how a far row's wrong address mostly shows
            torch.cuda.empty_cache()


def _of_inputs(subject: Subject) -> Iterator[Probe]:
    """One at a time, which also shows one tensor's strides being used for another."""
    for name in subject.freedom.layouts:
        tensor = subject.tensors[name]
        # Rows that share their memory cannot be written, and are all alike, which stated values may not be.
        may_repeat = tensor.role is Role.IN and name in subject.freedom.values and name in subject.freedom.unused
        for layout in (*_ORDINARY, EXPANDED) if may_repeat else _ORDINARY:
            if _makes_a_difference(tensor.geometry.shape, layout):
                yield Probe(f"{name} {layout}", layouts=((name, layout),))


def _of_cotangents(run: Run) -> Iterator[Probe]:
    for layout in (*_ORDINARY, EXPANDED):
        if any(_makes_a_difference(tuple(each.shape), layout) for each in run.cotangents.values()):
            yield Probe(f"the cotangent {layout}", cotangent=layout)


def _with_far_rows(name: str) -> Probe:
    return Probe(f"most rows of {name} beyond element 2^31", layouts=((name, FARTHER),))


def _has_room_for_guards(subject: Subject, tensor: Operand) -> bool:
    """On the host, the memory between a few rows is never touched, and so costs nothing."""
    if math.prod(tensor.geometry.shape[:-1]) <= FEW_FAR_ROWS:
        return True
    size = geometry(tensor.geometry.shape, FARTHER).span * tensor.dtype.itemsize
    return subject.runs_on.mode is Mode.GPU and free_on_the_gpu() > 2 * size


def _makes_a_difference(shape: tuple[int, ...], layout: str) -> bool:
    placed, plain = geometry(shape, layout), geometry(shape, "contiguous")
    steps = zip(shape, placed.strides, plain.strides, strict=True)
    return bool(placed.misalignment) or any(size > 1 and stride != usual for size, stride, usual in steps)
