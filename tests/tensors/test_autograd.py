import pytest
import torch

from specrun.tensors import autograd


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
