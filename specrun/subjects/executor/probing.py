"""An executor as a probe changes it."""

import copy
from dataclasses import replace
from functools import partial

import torch

from specrun.engine.run import Run
from specrun.model.case import Role
from specrun.model.change import Probe
from specrun.model.signals import Unsupported
from specrun.subjects.device import seed_torch
from specrun.subjects.executor.executor import Executor
from specrun.tensors import nested
from specrun.tensors.coded import as_bytes, for_the_checks
from specrun.tensors.convert import without_repeats
from specrun.tensors.dead import without_dead_slots
from specrun.tensors.layouts import geometry
from specrun.tensors.operand import Operand
from specrun.tensors.probed import drawn, stored_part


def under_probe(ordinary: Executor, probe: Probe) -> Executor:
    executor = copy.copy(ordinary)
    if probe.other_device:
        executor.device = torch.device("cuda", 1 if ordinary.context.gpu == 0 else 0)
    executor.given = ordinary.tensors
    executor.seed += probe.second_call + probe.draw
    executor.definition = ordinary.definition.under(probe, ordinary.tensors, executor.device)
    seed_torch(executor.seed, executor.context)
    executor.tensors = for_the_checks(
        executor.definition.tensors(executor.seed, partial(_content, ordinary, probe, executor.seed))
    )
    for name, layout in probe.layouts:
        tensor = executor.tensors[name]
        placed = geometry(tensor.geometry.shape, layout)
        if tensor.dead is not None and placed.stored != placed:  # one element stands for live ones and dead ones
            tensor = replace(tensor, content=without_dead_slots(tensor), dead=None)
        executor.tensors[name] = replace(
            tensor, geometry=placed, content=stored_part(tensor.content, placed).expand(placed.shape)
        )
    return executor


def _content(ordinary: Executor, probe: Probe, seed: int, tensor: Operand) -> torch.Tensor | None:
    chosen, usual = dict(probe.values), ordinary.tensors[tensor.name]
    if tensor.name in chosen:
        values = drawn(chosen[tensor.name], tensor.name, tensor.geometry.shape, tensor.dtype, seed, ordinary.device)
        return stored_part(values, tensor.geometry).expand(tensor.geometry.shape)
    is_for_a_new_call = (probe.second_call or probe.draw > 0) and tensor.name not in probe.kept
    is_drawn_anew = is_for_a_new_call or tensor.name in ordinary.definition.drawn_anew(probe)
    if is_drawn_anew or tensor.role is Role.OUT or tensor.geometry.shape != usual.geometry.shape:
        return None
    content: torch.Tensor = usual.in_own_dtype(usual.content).to(tensor.dtype)
    return content


def launch_allowance(usual: int) -> int:
    """A call that launches until its values converge may never do so on a probe's."""
    return 100 + 10 * usual


def require_same_frame(run: Run, usual: Run) -> None:
    """What is made from a probed tensor may be a size or an index, and must not leave its usual range."""
    chosen = dict(run.change.probe.values) if run.change.probe else {}
    made = {name: (tensor.content, usual.tensors[name].content) for name, tensor in run.tensors.items()}
    for name, value in run.args.items():
        before = dict(nested.leaves(name, usual.args.get(name)))
        made |= {path: (leaf, before.get(path)) for path, leaf in nested.leaves(name, value)}
    for name, (value, before) in made.items():
        if name not in chosen and value is not before and not _stays_within(value, before):
            raise Unsupported(
                "another tensor or an arg is made from these values, and would leave its range", "derived-input"
            )


def _stays_within(value: object, usual: object) -> bool:
    if isinstance(value, int):
        return value == usual
    if isinstance(value, float) and isinstance(usual, float):
        value, usual = torch.tensor(value), torch.tensor(usual)
    if not isinstance(value, torch.Tensor) or not isinstance(usual, torch.Tensor):
        return True
    if value.shape != usual.shape:
        return False
    if not value.numel() or value.is_complex() or value.dtype == torch.bool or value.layout != torch.strided:
        return True
    now, before = (without_repeats(as_bytes(each)).double() for each in (value, usual))
    if value.is_floating_point():
        return bool(now.isfinite().all() or not before.isfinite().all())
    return bool(before.min() <= now.min() and now.max() <= before.max())
