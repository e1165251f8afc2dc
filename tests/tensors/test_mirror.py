"""The mirror follows an operation in 64 bits, unless that draws random numbers."""

import torch
from torch.nn import functional

from specrun.tensors.mirror import Mirror


def test_fused_attention_without_dropout_is_followed():
    q, k, v = torch.randn(3, 1, 2, 32, 16, generator=torch.Generator().manual_seed(0)).bfloat16()
    with (mirror := Mirror({torch.bfloat16})):
        result = functional.scaled_dot_product_attention(q, k, v)
    exact = functional.scaled_dot_product_attention(q.double(), k.double(), v.double())
    torch.testing.assert_close(mirror.mirrored(result), exact)


def test_a_draw_is_taken_as_it_fell():
    with (mirror := Mirror({torch.bfloat16})):
        drawn = torch.rand(64, dtype=torch.bfloat16)
    assert torch.equal(mirror.mirrored(drawn), drawn.double())
