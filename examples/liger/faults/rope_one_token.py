"""Liger's RoPE at a sequence length of 1, with no specrun. It fails at commit ead96b61, and passes in 0.8.7.

The wrapper takes the stride from one token to the next for that of a row. With one token, torch calls the tensor
contiguous whatever that stride is. So the rows overlap, and programs rotate the same heads.
"""

import torch
from liger_kernel.transformers.rope import liger_rotary_pos_emb

BATCH, HEADS, WIDTH = 2, 8, 64
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

q, k = torch.randn(2, BATCH, HEADS, 1, WIDTH, device=DEVICE)
angles = torch.rand(1, 1, WIDTH // 2, device=DEVICE).repeat(1, 1, 2)
first, second = q.chunk(2, dim=-1)
want = q * angles.cos() + torch.cat([-second, first], dim=-1) * angles.sin()

got, _ = liger_rotary_pos_emb(q, k, angles.cos(), angles.sin())
torch.testing.assert_close(got, want)
