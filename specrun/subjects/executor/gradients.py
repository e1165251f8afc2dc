"""The backward pass of the code under test."""

from collections.abc import Iterable, Mapping

import torch


class Leaves:
    """Where the gradient of each of the spec's tensors collects."""

    def __init__(self) -> None:
        self._of: dict[str, list[torch.Tensor]] = {}

    def track(self, name: str, tensor: torch.Tensor, *, may_change: bool) -> torch.Tensor:
        """Returns what the code under test gets. A leaf may not change, so a tensor that does is made to follow one."""
        if may_change:
            leaf = tensor.clone().requires_grad_()
            self._of[name] = [leaf]
            return tensor.copy_(leaf)
        parameter = torch.nn.Parameter(tensor)  # so that `module.weight = w` works
        self._of[name] = [parameter]
        return parameter

    def take_over(self, other: "Leaves", names: Iterable[str]) -> None:
        """For tensors that a second call shares with the first. Their gradients start anew."""
        for name in other._of.keys() & names:
            self._of[name] = other._of[name]
            for leaf in self._of[name]:
                leaf.grad = None

    def adopt_aliases(self, outputs: Iterable[torch.Tensor]) -> None:
        """`nn.Parameter(w)` makes a new leaf on the same memory; its gradient is still that of `w`."""
        nodes, seen = [output.grad_fn for output in outputs], set()
        while nodes:
            if (node := nodes.pop()) is None or node in seen:
                continue
            seen.add(node)
            nodes.extend(following for following, _ in node.next_functions)
            variable = getattr(node, "variable", None)
            for known in self._of.values() if isinstance(variable, torch.nn.Parameter) else ():
                if variable is not known[0] and variable.is_set_to(known[0]):  # type: ignore[union-attr]
                    known.append(variable)  # type: ignore[arg-type]

    def gradients(self) -> Mapping[str, torch.Tensor | None]:
        found = {name: [leaf.grad for leaf in known if leaf.grad is not None] for name, known in self._of.items()}
        return {name: sum(grads[1:], grads[0]) if grads else None for name, grads in found.items()}
