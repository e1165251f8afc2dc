"""The gradient of Liger's loss `luspo`, with no specrun. It fails at commit ead96b61, and passes in 0.8.7.

The backward pass makes one scale for each sequence, and its kernel reads one for each token, so past the tensor's end.
"""

import torch
from liger_kernel.transformers.grpo_loss import triton_grpo_loss

BATCH, TOKENS, WORDS = 2, 64, 32
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

logits = torch.randn(BATCH, TOKENS + 1, WORDS, device=DEVICE, requires_grad=True)
ids = torch.randint(WORDS, (BATCH, TOKENS), device=DEVICE)
old_logp, reference_logp = -3 - torch.rand(2, BATCH, TOKENS, device=DEVICE)
inputs = logits, old_logp, reference_logp, ids, torch.randn(BATCH, device=DEVICE), torch.ones_like(ids)
options = {"loss_type": "luspo", "importance_sampling_level": "sequence", "beta": 1.0, "inplace": False}

reduced = triton_grpo_loss(*inputs, reduce=True, **options)[0]
by_hand = (triton_grpo_loss(*inputs, reduce=False, **options)[0] * TOKENS).mean()
torch.testing.assert_close(reduced, by_hand)

got, want = (torch.autograd.grad(loss, logits)[0] for loss in (reduced, by_hand))
torch.testing.assert_close(got, want, rtol=1e-3, atol=1e-3)
