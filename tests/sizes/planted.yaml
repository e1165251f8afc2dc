# Each wrong kernel passes at the sizes that its entry lists. The description is what its failure must say.
specrun: 1
tests:
  - name: tail
    description: at N=4097, from vary$
    matrix: {N: [256], variant: [right, wrong]}
    vary: {N: [1, 5000]}
    setup: |
      @triton.jit
      def double_kernel(x, out, N, BLOCK: tl.constexpr):
          i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
          tl.store(out + i, 2 * tl.load(x + i, mask=i < N), mask=i < N)

      def double(x):
          out, N = torch.empty_like(x), len(x)
          programs = triton.cdiv(N, 512)
          {% if variant == "wrong" %}
          if N > 4096:
              programs = N // 512
          {% endif %}
          double_kernel[(programs,)](x, out, N, 512)
          return out
    tensors: {x: {shape: [N]}}
    call: double(x)
    expect: {result: 2 * x}

  - name: config
    description: under autotune config 2 of total \(BLOCK=32 .*; at N=97, from vary$
    matrix: {N: [8], variant: [right, wrong]}
    vary: {N: [90, 105]}
    kernel: |
      @triton.autotune([triton.Config({"BLOCK": 128}), triton.Config({"BLOCK": 32})], key=[])
      @triton.jit
      def total(x, out, N, BLOCK: tl.constexpr):
          sums = tl.zeros([BLOCK], tl.float32)
          for block in range({{ 4 if variant == "right" else 3 }}):
              i = block * BLOCK + tl.arange(0, BLOCK)
              sums += tl.load(x + i, mask=i < N, other=0)
          tl.store(out, tl.sum(sums))
    tensors: {x: {shape: [N]}, out: {shape: []}}
    expect: {out: x.sum()}

  - name: two_grid_axes
    description: at shape=\[\d+,\d+\], from vary$
    shapes: [[4, 4]]
    matrix: {variant: [right, wrong]}
    vary: {shape: {range: [4, 24], step: 4}}
    kernel: |
      @triton.jit
      def copy(x, out, columns):
          {% if variant == "right" %}
          down, across = tl.program_id(0), tl.program_id(1)
          {% else %}
          tile = tl.program_id(0) * tl.num_programs(1) + tl.program_id(1)
          down = tile % tl.num_programs(0)
          across = tile % tl.num_programs(1)
          {% endif %}
          at = (down * 4 + tl.arange(0, 4))[:, None] * columns + across * 4 + tl.arange(0, 4)[None, :]
          tl.store(out + at, tl.load(x + at))
    tensors: {x: {}, out: {}}
    args: {columns: "shape[1]"}
    grid: ["shape[0] // 4", "shape[1] // 4"]
    expect: {out: x}

  - name: specialised
    description: .*'to'.*; at N=1, from vary$
    matrix: {variant: [right, wrong]}
    vary: {N: [1, 3]}
    kernel: |
      @triton.jit
      def size(out, N):
          tl.store(out, {{ "N" if variant == "right" else "N.to(tl.int64)" }})
    tensors: {out: {shape: [], dtype: int64}}
    expect: {out: N}

  - name: empty_sequence
    description: ^out. 1 of 4 elements (was|were) never written
    matrix: {variant: [right, wrong]}
    kernel: |
      @triton.jit
      def sums(x, cu_seqlens, out):
          sequence = tl.program_id(0)
          start, end = tl.load(cu_seqlens + sequence), tl.load(cu_seqlens + sequence + 1)
          i = start + tl.arange(0, 32)
          tl.store(out + sequence, tl.sum(tl.load(x + i, mask=i < end, other=0)){{ ", mask=end > start" if variant == "wrong" }})
    tensors:
      x: {shape: [100]}
      cu_seqlens: {shape: [5], dtype: int32, values: "cu_seqlens(40, longest=32)"}
      out: {shape: [4]}
    grid: [4]
    expect:
      out: "torch.stack([x[start:end].sum() for start, end in zip(cu_seqlens, cu_seqlens[1:])])"
