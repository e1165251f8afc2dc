"""A case as a probe changes it."""

import copy
from dataclasses import replace
from functools import partial

import torch

from specrun.engine import outputs
from specrun.engine.run import Run
from specrun.model.case import Case, Expression, Role, TensorSpec
from specrun.model.change import Probe
from specrun.model.dtypes import DType
from specrun.model.signals import Unsupported
from specrun.subjects.device import seed_torch
from specrun.subjects.spec.declared import declare_tensors
from specrun.subjects.spec.freedom import reached_by
from specrun.subjects.spec.launcher import Launcher
from specrun.subjects.spec.scope import Names, Scope
from specrun.tensors.layouts import geometry
from specrun.tensors.operand import Operand
from specrun.tensors.probed import drawn, stored_part

_16_BITS = (torch.float16, torch.bfloat16)


def under_probe(ordinary: Launcher, probe: Probe) -> Launcher:
    launcher = copy.copy(ordinary)
    if probe.twin:
        launcher.case = _twin(ordinary)
        launcher.scope = Scope(launcher.case, ordinary.module, ordinary.context.target)
    if probe.other_device:
        launcher.device = torch.device("cuda", 1 if ordinary.context.gpu == 0 else 0)
        launcher.scope = Scope(launcher.case, ordinary.module, ordinary.context.target, device=launcher.device)
    if probe.second_call:
        launcher.seed += 1
    seed_torch(launcher.seed, launcher.context)
    launcher.tensors = declare_tensors(launcher.scope, partial(_content, launcher, ordinary, probe))
    for name, layout in probe.layouts:
        tensor = launcher.tensors[name]
        placed = geometry(tensor.geometry.shape, layout)
        launcher.tensors[name] = replace(
            tensor, geometry=placed, content=stored_part(tensor.content, placed).expand(placed.shape)
        )
    return launcher


def _content(
    launcher: Launcher, ordinary: Launcher, probe: Probe, spec: TensorSpec, tensor: Operand, names: Names
) -> torch.Tensor:
    chosen, usual = dict(probe.values), ordinary.tensors[spec.name]
    if spec.name in chosen:
        values = drawn(chosen[spec.name], tensor, launcher.seed)
        return stored_part(values, tensor.geometry).expand(tensor.geometry.shape)
    is_derived = bool(reached_by(launcher.case, [spec.values]) & chosen.keys())
    # Stated values may hold to a rule, such as a sum of one, which 16 bits keep too roughly for the twin.
    is_drawn_anew = is_derived or probe.second_call or (probe.twin and spec.values is not None)
    if is_drawn_anew or spec.role is Role.OUT or tensor.geometry.shape != usual.geometry.shape:
        return launcher.draw(launcher.seed, spec, tensor, names)
    content: torch.Tensor = usual.content.to(tensor.dtype)
    return content


def _twin(ordinary: Launcher) -> Case:
    case = ordinary.case
    tensors = tuple(
        replace(spec, dtype=Expression("torch.float32", spec.at))
        if ordinary.tensors[spec.name].dtype in _16_BITS
        else spec
        for spec in case.tensors
    )
    wide = {name: DType.parse("float32") for name in case.axes if _is_16_bits(ordinary.scope.axes[name])}
    return replace(case, tensors=tensors, axes={**case.axes, **wide})


def _is_16_bits(value: object) -> bool:
    return isinstance(value, torch.dtype) and value in _16_BITS


def launch_allowance(usual: int) -> int:
    """A call that launches until its values converge may never do so on a probe's."""
    return 100 + 10 * usual


def require_same_frame(run: Run, usual: Run) -> None:
    """What is made from a probed tensor may be a size or an index, and must not leave its usual range."""
    chosen = dict(run.change.probe.values) if run.change.probe else {}
    made = {name: (tensor.content, usual.tensors[name].content) for name, tensor in run.tensors.items()}
    for name, value in run.args.items():
        before = dict(outputs.leaves(name, usual.args.get(name)))
        made |= {path: (leaf, before.get(path)) for path, leaf in outputs.leaves(name, value)}
    for name, (value, before) in made.items():
        if name not in chosen and value is not before and not _stays_within(value, before):
            raise Unsupported("another tensor or an arg is made from these values, and would leave its range")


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
    now, before = value.double(), usual.double()
    if value.is_floating_point():
        return bool(now.isfinite().all() or not before.isfinite().all())
    return bool(before.min() <= now.min() and now.max() <= before.max())
