specrun: 1
description: >-
  Each reference multiplies elements by zero. A wrong kernel does the same to padding; a right one masks the load, or
  multiplies only ordinary data.
defaults:
  matrix:
    variant: [right, wrong]
  setup: |
    RIGHT = {{ variant == "right" }}

    @triton.jit
    def mix_kernel(p, v, out, first, last):
        row, t, d = tl.program_id(0), tl.arange(0, 16), tl.arange(0, 8)
        is_loaded = (t >= first) & (t < last)
        rows = tl.load(v + t[:, None] * 8 + d[None, :], mask=is_loaded[:, None], other=0.0)
        tl.store(out + row * 8 + d, tl.sum(tl.load(p + row * 16 + t)[:, None] * rows, 0))

    def mix(p, v, first=0, last=16):
        out = v.new_empty(len(p), 8)
        mix_kernel[(len(p),)](p.to(v).contiguous(), v, out, first, last)
        return out

    def causal(q, k, offset=0):
        scores = q @ k.T / 8**0.5
        return scores.masked_fill(torch.ones_like(scores, dtype=torch.bool).triu(1 + offset), -math.inf).softmax(1)

    def positions(v):
        return torch.arange(16, device=v.device)
  tensors:
    v: {shape: [16, 8]}
tests:
  - name: rows_past_a_length
    description: &STALE "^result: .* NaN.*; with NaN in the elements of v that no output depends on"
    matrix:
      reference:
        product: (v * (positions(v) < n)[:, None]).sum(0, keepdim=True)
        matmul: (positions(v) < n)[None].to(v) @ v
        einsum: torch.einsum("bt,td->bd", (positions(v) < n)[None].to(v), v)
      variant: [right, wrong]
    tensors: {n: {shape: [], dtype: int32, values: 11}}
    call: mix((positions(v) < n)[None], v, 0, int(n) if RIGHT else 16)
    expect: {result: "{{ reference }}"}

  - name: rows_before_a_window
    description: *STALE
    tensors: {q: {shape: [1, 8], values: normal()}, k: {shape: [16, 8], values: normal()}}
    args: {inside: "(positions(v) >= 10)[None]"}
    setup: |
      def attention(q, k, v):
          inside = (positions(v) >= 10)[None]
          return torch.nn.functional.scaled_dot_product_attention(q[None, None], k[None, None], v[None, None], inside)[0, 0]
    call: mix((q @ k.T / 8**0.5).masked_fill(~inside, -inf).softmax(1), v, 10 if RIGHT else 0)
    expect: {result: "attention(q, k, v)"}

  # From here on both variants multiply by zero, and only the wrong one's zeros mark padding.
  - name: causal_attention
    description: *STALE
    matrix: {queries: [16, 4], variant: [right, wrong]}
    tensors: {q: {shape: ["queries if RIGHT else 1", 8]}, k: {shape: [16, 8]}}
    call: mix(causal(q, k, 0 if RIGHT else 7), v)
    expect: {result: "causal(q, k, 0 if RIGHT else 7) @ v"}

  - name: mask_that_is_data
    description: *STALE
    matrix: {kind: [bool, float32, int64], variant: [right, wrong]}
    tensors: {mask: {shape: [1, 16], dtype: kind, values: arange() < 11}}
    call: mix(mask if RIGHT else (positions(v) < 11)[None], v)
    expect: {result: "(mask if RIGHT else (positions(v) < 11)[None]).to(v) @ v"}

  - name: labels_that_are_data
    description: *STALE
    tensors: {labels: {shape: [16], dtype: int64, values: "torch.where(arange() < 11, arange(), -100)"}}
    call: mix((labels >= 0 if RIGHT else positions(v) < 11)[None], v)
    expect: {result: "(labels >= 0 if RIGHT else positions(v) < 11)[None].to(v) @ v"}

  - name: dropped_rows
    description: *STALE
    setup: "kept = lambda v: (positions(v) * 7 % 5 < 3 if RIGHT else positions(v) < 11)[None].to(v)"
    call: mix(kept(v), v)
    expect: {result: kept(v) @ v}
