import pytest
import torch

from specrun.model.change import Filling
from specrun.tensors import autograd
from specrun.tensors.allocations import GuardedAllocations
from specrun.tensors.memory import Memory


class Marked(torch.Tensor):
    pass


@pytest.mark.parametrize("kind", [torch.Tensor, Marked])
def test_gradients_are_those_of_torch(kind):
    x, unused = torch.tensor([1.0, 2.0], requires_grad=True), torch.ones(2, requires_grad=True)
    cotangent = torch.tensor([3.0, 5.0])
    of_x, of_unused = autograd.grad([x.as_subclass(kind).square()], [x, unused], [cotangent])
    assert (of_x.tolist(), of_unused, x.grad) == ([6.0, 20.0], None, None)
    autograd.backward([x.as_subclass(kind).square()], [cotangent])
    assert x.grad.tolist() == [6.0, 20.0]


def test_a_cotangent_of_another_shape_is_refused():
    with pytest.raises(RuntimeError, match="shape"):
        autograd.backward([torch.ones(3, requires_grad=True) * 2], [torch.ones(2)])


def test_what_autograd_itself_allocates_is_not_laid_to_a_line_of_specruns():
    memory, root = Memory(Filling()), torch.ones(3, requires_grad=True).view(3)
    cotangent = torch.ones(6)[::2]  # which autograd must copy
    with GuardedAllocations(memory, torch.device("cpu"), lambda file, line: file, guards=True):
        autograd.backward([root], [cotangent])
    assert memory.blocks and all(block.name.endswith("() in the backward pass") for block in memory.blocks)
