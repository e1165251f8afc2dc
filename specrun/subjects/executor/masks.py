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
from specrun.subjects.executor.copies import Copies, on_either_device
from specrun.tensors import nested
from specrun.util.python import Names

if TYPE_CHECKING:
    from specrun.subjects.executor.executor import Executor


def find_masks(executor: "Executor", run: Run, live: Names, returned: Any) -> None:
    """Fills `run.masks`, as soon as the call has returned: its backward pass needs them."""
    if run.masks or not executor.definition.masked or run.launches.compile_only:
        return
    ran = replace(run, after={name: tensor.content for name, tensor in run.tensors.items()} | run.after)
    # The device on which a mask works says nothing of the reference's.
    masks = on_either_device(copy.copy(executor), partial(_evaluate, executor, ran))
    # One tensor has many names: `result[-1]` is `result[1]`, and may be the spec's `out` too.
    real = tensors_by_every_name(executor, returned, live)
    for path, kept in tensors_by_every_name(executor, run.result, ran.after).items():
        same = [mask for other, mask in masks.items() if _is_the_same(real[other], real[path])]
        if same and not (path in run.tensors and run.tensors[path].role is Role.IN):
            run.masks[path] = same[0].to(kept.device)
            if (tensor := real[path]).layout == torch.strided:
                run.masked_places[path] = tensor.data_ptr(), [step * tensor.itemsize for step in tensor.stride()]


def blank_the_rest(run: Run) -> None:
    """What does not count holds zeros from here on, as it does in the reference, so that no check stumbles over it."""
    produced = run.produced | nested.tensors_by_path("result", run.result)  # the very tensors, in any dtype
    masks = {id(tensor): run.masks[path] for path, tensor in produced.items() if path in run.masks}

    def blanked(tensor: torch.Tensor) -> torch.Tensor:
        return zeros_outside(tensor, masks[id(tensor)]) if id(tensor) in masks else tensor

    if masks:
        run.result, run.after = nested.map_tensors(blanked, (run.result, run.after))
        poisoned = {path: marks & run.masks.get(path, True) for path, marks in run.poisoned.items()}
        run.poisoned = {path: marks for path, marks in poisoned.items() if marks.any()}


def _evaluate(executor: "Executor", run: Run, device: torch.device) -> dict[str, torch.Tensor]:
    definition, masks = executor.definition, {}
    copies = Copies(run, device, upcast=definition.upcast)
    for output in definition.masked:
        for path, tensor in _within(output, run.result, run.after).items():
            masks[path] = definition.mask(output, copies, tensor.shape)
    return masks


def tensors_by_every_name(executor: "Executor", result: Any, tensors: Names) -> dict[str, torch.Tensor]:
    names = (*tensors, "result", *executor.definition.masked, *executor.definition.outputs)
    found = (_within(name, result, tensors) for name in names if not outputs.is_gradient(name, tensors))
    return {path: tensor for each in found for path, tensor in each.items()}


def _within(output: str, result: Any, tensors: Names) -> dict[str, torch.Tensor]:
    """Nothing for a part that is missing, which the check of values reports."""
    try:
        return nested.tensors_by_path(output, outputs.select(output, result, tensors))
    except Caught:
        return {}


def _is_the_same(one: torch.Tensor, other: torch.Tensor) -> bool:
    is_comparable = one.layout == other.layout == torch.strided and one.device == other.device
    return one is other or (is_comparable and one.is_set_to(other))
