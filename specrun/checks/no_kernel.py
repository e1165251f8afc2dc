"""A call launches a kernel. Otherwise its tensors are torch's work, and their being right says nothing."""

import sys
from collections.abc import Iterator

import torch

from specrun.backends.wrapping import replaced
from specrun.checks.bypass import needs_no_work
from specrun.engine.check import Note
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.case import Role
from specrun.model.change import Change
from specrun.model.notes import Weak, waiver
from specrun.model.outcome import Finding, Kind
from specrun.model.target import Mode

_TEXT = "the call launched no kernel"


def check(subject: Subject, run: Run) -> Iterator[Note]:
    if run.launches.count or any(not tensor.geometry.count for tensor in run.tensors.values()):
        return
    if subject.rests_on_ir or subject.rests_on_resources:  # no tensor is judged, and those checks have their own say
        return
    inputs = [name for name, tensor in run.tensors.items() if tensor.role in (Role.IN, Role.SCRATCH)]
    made = {path: got for path, got in run.produced.items() if path not in inputs}
    is_trivial = _has_a_trivial_size(run) or all(needs_no_work(got, run) for got in made.values())
    if is_trivial or not subject.backend.shows_launches or _has_compiled_a_graph():
        yield Weak("no-kernel", _TEXT)
    elif subject.runs_on.mode is Mode.GPU and _replays_a_graph(subject):
        yield Weak("no-kernel", f"{_TEXT} but through a CUDA graph, whose launches are not seen")
    else:
        path = next(iter(made))
        message = f"{_TEXT}, so {path} does not come from one"
        yield Finding(Kind.BYPASS, message, path, hints=(waiver("vacuous"),), code="no-kernel")


def _has_a_trivial_size(run: Run) -> bool:
    """One element, or rows of one element: a right wrapper may not bother a kernel with those."""
    largest = max(run.produced.values(), key=torch.numel, default=None)
    return largest is None or (largest.shape or (1,))[-1] == 1


def _has_compiled_a_graph() -> bool:
    """`torch.compile` makes Triton kernels of its own only for a GPU, and may replay them from a CUDA graph."""
    frames = sys.modules.get("torch._dynamo.convert_frame")
    return bool(frames and frames.input_codes.seen)


def _replays_a_graph(subject: Subject) -> bool:
    replay, graphs = torch.cuda.CUDAGraph.replay, []

    def noted(graph: torch.cuda.CUDAGraph) -> None:
        graphs.append(graph)
        replay(graph)

    with replaced(torch.cuda.CUDAGraph, "replay", noted):
        subject.run(Change())
    return bool(graphs)
