"""A small transformer with a kernel of its own, as a plain script for the audit. It needs a GPU.

specrun audit -- python benchmarks/transformer/transformer.py train    # a few steps under torch.compile
specrun audit -- python benchmarks/transformer/transformer.py decode   # token by token, in a CUDA graph
specrun audit -- python benchmarks/transformer/transformer.py overhead # likewise, in torch.compile's own graphs
"""

import argparse

import torch
import triton
import triton.language as tl
from torch import nn
from torch.nn import functional

WORDS, WIDTH, HEADS, BATCH, LENGTH = 50, 48, 4, 3, 12


@triton.jit
def gate_kernel(both, out, width, BLOCK: tl.constexpr):
    row, i = tl.program_id(0), tl.arange(0, BLOCK)
    gate = tl.load(both + 2 * row * width + i, mask=i < width)
    up = tl.load(both + (2 * row + 1) * width + i, mask=i < width)
    tl.store(out + row * width + i, gate * tl.sigmoid(gate) * up, mask=i < width)


class Gate(torch.autograd.Function):
    @staticmethod
    def forward(context, both):
        context.save_for_backward(both)
        out = both.new_empty((*both.shape[:-1], both.shape[-1] // 2))
        width = out.shape[-1]
        gate_kernel[(out.numel() // width,)](both, out, width, triton.next_power_of_2(width))
        return out

    @staticmethod
    def backward(context, cotangent):
        gate, up = context.saved_tensors[0].chunk(2, -1)
        share = gate.sigmoid()
        return torch.cat([cotangent * up * share * (1 + gate * (1 - share)), cotangent * gate * share], -1)


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(WORDS, WIDTH), nn.Embedding(LENGTH, WIDTH)
        self.first_norm, self.second_norm = nn.LayerNorm(WIDTH), nn.RMSNorm(WIDTH)
        self.qkv, self.mix = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(2 * WIDTH, WIDTH)
        self.head = nn.Linear(WIDTH, WORDS)

    def forward(self, tokens, places, cache=None):
        x = self.words(tokens) + self.places(places)
        parts = self.qkv(self.first_norm(x)).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        queries, keys_and_values = parts[0], parts[1:]
        if cache is not None:
            keys_and_values = cache.index_copy_(3, places, keys_and_values)
        keys, values = keys_and_values
        is_later = torch.arange(LENGTH, device=x.device) > places[:, None]
        weights = (queries @ keys.mT * (WIDTH // HEADS) ** -0.5).masked_fill(is_later, -torch.inf).softmax(-1)
        x = x + self.mix((functional.dropout(weights, 0.1, self.training) @ values).transpose(1, 2).flatten(2))
        return self.head(x + self.down(Gate.apply(self.up(self.second_norm(x)))))


def train(model, device):
    optimiser, places = torch.optim.AdamW(model.parameters()), torch.arange(LENGTH, device=device)

    @torch.compile(fullgraph=True)
    def loss_of(tokens):
        return functional.cross_entropy(model(tokens[:, :-1], places).flatten(0, 1), tokens[:, 1:].flatten())

    for _ in range(4):
        loss = loss_of(torch.randint(WORDS, (BATCH, LENGTH + 1), device=device))
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        print(f"loss {loss.item():.4f}")


@torch.no_grad()
def decode(model, device, by_inductor):
    tokens = torch.zeros(BATCH, 1, dtype=torch.int64, device=device)
    place = torch.zeros(1, dtype=torch.int64, device=device)
    cache = torch.zeros(2, BATCH, HEADS, LENGTH, WIDTH // HEADS, device=device)
    for tensor in (tokens, place, cache):
        torch._dynamo.mark_static_address(tensor)

    @torch.compile(fullgraph=True, mode="reduce-overhead" if by_inductor else None)
    def step():
        tokens.copy_(model(tokens, place, cache).argmax(-1))
        place.add_(1)

    step()
    if not by_inductor:
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            step()
        step = graph.replay
    for _ in range(LENGTH - 1):
        step()
        print(tokens.flatten().tolist())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=["train", "decode", "overhead"])
    job, device = parser.parse_args().job, triton.runtime.driver.active.get_active_torch_device()
    torch.manual_seed(0)
    model = Transformer().to(device)
    if job == "train":
        train(model, device)
    else:
        decode(model.eval(), device, by_inductor=job == "overhead")


if __name__ == "__main__":
    main()
