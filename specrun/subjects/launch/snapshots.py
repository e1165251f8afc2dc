"""Keeps what a launch finds in its tensors, for one that is being captured in a CUDA graph.

The copies are captured too, just ahead of the launch, so each replay fills them. The launch's own tensors would not
serve: by the end of a replay, later work has reused or changed them.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakSet

import torch

from specrun.backends.launch import Launch
from specrun.backends.triton.arguments import map_leaves, map_tensor, tensors_by_name
from specrun.model.signals import Unsupported
from specrun.subjects.launch.marks import MOST_BYTES
from specrun.subjects.launch.regions import View
from specrun.tensors.living import whole_storage

_held: WeakSet[Any] = WeakSet()  # the storages of all copies, which live as long as their graphs


def snapshot_of(launch: Launch) -> Launch:
    """The same launch on copies of its tensors' storages."""
    storages = {each.untyped_storage() for each in tensors_by_name(launch.arguments).values()}
    if sum(each.nbytes() for each in (*storages, *_held)) > MOST_BYTES:
        why = "it is captured in a CUDA graph with no like launch before, and its tensors are too large to keep"
        raise Unsupported(why, "cuda-graph")
    copies = {each: whole_storage(each, torch.uint8).clone().untyped_storage() for each in storages}
    _held.update(copies.values())

    def copy_of(name: str, tensor: torch.Tensor) -> torch.Tensor:
        return View.of(tensor).within(copies[tensor.untyped_storage()]).requires_grad_(tensor.requires_grad)

    swap = partial(map_tensor, copy_of)
    kwargs = {name: map_leaves(swap, name, value) for name, value in launch.kwargs.items()}
    return replace(launch, grid=_as_of_now(launch), args=map_leaves(swap, "", launch.args), kwargs=kwargs)


def _as_of_now(launch: Launch) -> tuple[int, ...] | Callable[[dict[str, Any]], tuple[int, ...]]:
    """The grid. A function may read variables that have other values by the time of the replay."""
    if not launch.tuner:
        return launch.sizes()
    grids = [(config.kwargs, replace(launch, config=config).sizes()) for config in launch.tuner.configs]
    return lambda named: next(sizes for kwargs, sizes in grids if kwargs.items() <= named.items())
