"""Outputs that are written only in part: which elements count, by the `mask` of each."""

import copy
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import torch

from specrun.compare.masks import zeros_outside
from specrun.engine import outputs
from specrun.engine.run import Run
from specrun.model.case import Role
from specrun.model.signals import Caught
from specrun.subjects.spec.names import ExpressionNames, on_either_device
from specrun.subjects.spec.scope import Names
from specrun.tensors.convert import as_tensor

if TYPE_CHECKING:
    from specrun.subjects.spec.launcher import Launcher


def find_masks(launcher: "Launcher", run: Run, live: Names, returned: Any) -> None:
    """Fills `run.masks`, as soon as the call has returned: its backward pass needs them."""
    if run.masks or not launcher.case.masks or run.launches.compile_only:
        return
    ran = replace(run, after={name: tensor.content for name, tensor in run.tensors.items()} | run.after)
    # The device on which a mask works says nothing of the reference's.
    masks = on_either_device(copy.copy(launcher), partial(_evaluate, launcher, ran))
    # One tensor has many names: `result[-1]` is `result[1]`, and may be the spec's `out` too.
    real = tensors_by_every_name(launcher, returned, live)
    for path, kept in tensors_by_every_name(launcher, run.result, ran.after).items():
        same = [mask for other, mask in masks.items() if _is_the_same(real[other], real[path])]
        if same and not (path in run.tensors and run.tensors[path].role is Role.IN):
            run.masks[path] = same[0].to(kept.device)


def blank_the_rest(run: Run) -> None:
    """What does not count holds zeros from here on, as it does in the reference, so that no check stumbles over it."""
    masks = {id(tensor): run.masks[path] for path, tensor in run.produced.items() if path in run.masks}

    def blanked(tensor: torch.Tensor) -> torch.Tensor:
        return zeros_outside(tensor, masks[id(tensor)]) if id(tensor) in masks else tensor

    if masks:
        run.result, run.after = outputs.map_tensors(blanked, (run.result, run.after))
        poisoned = {path: marks & run.masks.get(path, True) for path, marks in run.poisoned.items()}
        run.poisoned = {path: marks for path, marks in poisoned.items() if marks.any()}


def _evaluate(launcher: "Launcher", run: Run, device: torch.device) -> dict[str, torch.Tensor]:
    names, masks = ExpressionNames(launcher, run, device, upcast=launcher.case.upcast), {}
    for output, expression in launcher.case.masks.items():
        for path, tensor in _within(output, run.result, run.after).items():
            key, into = f"tensors.{output}.mask", partial(_as_mask, tensor.shape)
            masks[path] = launcher.scope.evaluate(key, expression, *names.layers(names.before), into=into)
    return masks


def _as_mask(shape: torch.Size, value: Any) -> torch.Tensor:
    mask = as_tensor(value)
    if mask.dtype != torch.bool:
        raise ValueError("a mask is true or false for each element; compare it with something, or call .bool()")
    try:
        return mask.expand(shape)
    except RuntimeError:
        raise ValueError(
            f"a mask of shape {list(mask.shape)} does not broadcast to {list(shape)}; for whole rows, add [:, None]"
        ) from None


def tensors_by_every_name(launcher: "Launcher", result: Any, tensors: Names) -> dict[str, torch.Tensor]:
    names = (*tensors, "result", *launcher.case.masks, *launcher.case.expect)
    found = (_within(name, result, tensors) for name in names if not outputs.is_gradient(name, tensors))
    return {path: tensor for each in found for path, tensor in each.items()}


def _within(output: str, result: Any, tensors: Names) -> dict[str, torch.Tensor]:
    """Nothing for a part that is missing, which the check of values reports."""
    try:
        return outputs.tensors_in(output, outputs.select(output, result, tensors))
    except Caught:
        return {}


def _is_the_same(one: torch.Tensor, other: torch.Tensor) -> bool:
    is_comparable = one.layout == other.layout == torch.strided and one.device == other.device
    return one is other or (is_comparable and one.is_set_to(other))
