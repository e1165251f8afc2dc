"""Tensors that a function reaches without being given them, such as a module's, are left as they were."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from specrun.tensors import nested


class OtherLeaves:
    """A backward pass gives a gradient to every leaf of its graph, and not only to the inputs."""

    def __init__(self) -> None:
        self._gradients: Any = WeakIdKeyDictionary()

    def set_aside(self, leaves: Iterable[torch.Tensor]) -> None:
        for leaf in leaves:
            if leaf not in self._gradients:
                self._gradients[leaf], leaf.grad = leaf.grad, None

    def put_back(self) -> None:
        for leaf, gradient in self._gradients.items():
            leaf.grad = gradient


@contextmanager
def kept(things: Iterable[object]) -> Iterator[OtherLeaves]:
    """The modules among `things` keep their buffers, such as a running mean."""
    owners = (getattr(thing, "__self__", thing) for thing in things)
    modules, others = [each for each in owners if isinstance(each, torch.nn.Module)], OtherLeaves()
    others.set_aside(each for module in modules for each in module.parameters() if each.requires_grad)
    parts = [part for module in modules for part in module.modules()]
    buffers = [dict(part._buffers) for part in parts]
    for part, own in zip(parts, buffers, strict=True):
        part._buffers.update(nested.map_tensors(torch.clone, own))
    try:
        yield others
    finally:
        for part, own in zip(parts, buffers, strict=True):
            part._buffers.update(own)
        with suppress(RuntimeError):  # after a device fault
            others.put_back()
