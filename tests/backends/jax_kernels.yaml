specrun: 1
description: Right and wrong Triton kernels under JAX; test_jax.py holds the verdict of each.
defaults:
  backend: jax
  setup: |
    @triton.jit
    def scale(x, out, count, factor=2.0, step=1, BLOCK: tl.constexpr = 128):
        i = tl.arange(0, BLOCK)
        tl.store(out + i, tl.load(x + i * step, mask=i < count) * factor, mask=i < count)
  kernel: scale
  tensors:
    x: {shape: [100]}
    out: {shape: [100]}
  args: {count: 100}
  expect: {out: 2 * x}
tests:
  - name: layouts
    layouts: [strided, misaligned]
    tensors: {out: {layout: contiguous}}
    args: {step: x.stride(0)}
    ir:
      - {stage: ttir, contains: tt.store, count: 1, lacks: f64}
  - name: custom_call
    options: {num_warps: 2, enable_fp_fusion: false}
    ir:
      - {stage: source, contains: custom_call @triton_kernel_call}
      - {stage: ptx, contains: "ntid 64"}
  - name: in_place
    tensors: {out: null, x: {values: normal()}}
    args: {out: x}
    expect: {out: null, x: 2 * x}
  - name: copies
    dtypes: [bool, uint64, bfloat16, float8_e5m2]
    kernel: |
      @triton.jit
      def copy(x, out):
          tl.store(out + tl.program_id(0), tl.load(x + tl.program_id(0)))
    grid: [100]
    expect: {out: x}
    tolerance: {exact: true}
  - name: arguments
    kernel: |
      @triton.heuristics({"BLOCK": lambda arguments: triton.next_power_of_2(arguments["pair"][0].numel())})
      @triton.jit
      def arguments(pair, out, bits, ones, nothing, one, flag, name: tl.constexpr, kind: tl.constexpr, BLOCK: tl.constexpr):
          tl.static_assert(name == "text" and nothing is None and one.dtype == tl.float32)
          i = tl.arange(0, BLOCK)
          values = tl.load(pair[0] + i, mask=i < pair[1]) + tl.load(bits + i, mask=i < pair[1]).to(kind, bitcast=True)
          tl.store(out + i, tl.where(flag, values * one * tl.load(ones), 0), mask=i < pair[1])
    args:
      pair: [x, count]
      bits: x.view(torch.int32)
      ones: torch.arange(3.0, device=device)[1:]
      nothing: None
      one: 1.0
      flag: true
      name: "'text'"
      kind: float32
  - name: empty_grid
    tensors: {x: {shape: [0]}, out: {values: 5}}
    grid: [0]
    expect: {out: 5}
  - name: tuned
    matrix: {last: [256, 64]}
    kernel: |
      @triton.autotune([triton.Config({"BLOCK": 128}), triton.Config({"BLOCK": {{ last }}}, num_warps=1)], key=[])
      @triton.jit
      def accumulate(x, out, count, BLOCK: tl.constexpr):
          i = tl.arange(0, BLOCK)
          tl.atomic_add(out + i, tl.load(x + i, mask=i < count), mask=i < count)
    tensors: {out: {values: 1}}
    expect: {out: x + 1}
    ir: {stage: ttir, contains: tt.atomic_rmw, count: 1}
  - name: config_too_large
    kernel: |
      @triton.autotune([triton.Config({}, num_stages=9), triton.Config({}, num_stages=2)], key=[])
      @triton.jit
      def product(x, out, count):
          i = tl.arange(0, 128)
          total = tl.zeros((128, 128), tl.float32)
          for k in range(count):
              tile = x + k * 128 * 128 + i[:, None] * 128 + i
              total += tl.dot(tl.load(tile), tl.load(tile + 128 * 128))
          tl.store(out + i[:, None] * 128 + i, total)
    tensors:
      x: {shape: [11, 128, 128], dtype: float16}
      out: {shape: [128, 128]}
    args: {count: 10}
    expect: {out: "(x[:-1] @ x[1:]).sum(0)"}
    tolerance: {rtol: 1e-3, atol: 1e-2}

  - name: wrong_values
    args: {factor: 3.0}
  - name: unwritten
    args: {count: 99}
  - name: stray_write
    args: {count: 101}
  - name: input_changed
    kernel: |
      @triton.jit
      def spoil(x, out, count):
          scale(x, out, count)
          tl.debug_barrier()
          tl.store(x, 0.0)
  - name: stray_read
    kernel: |
      @triton.jit
      def largest(x, out):
          tl.store(out, tl.max(tl.load(x + tl.arange(0, 128))))
    tensors: {out: {shape: []}}
    expect: {out: x.max()}
  - name: wrong_ir
    ir: {stage: ttir, contains: tt.dot}
  - name: refused
    args: {BLOCK: 100}
    raises: {type: CompilationError, match: power of 2}
  - name: refused_by_its_source
    args: {BLOCK: 100}
    raises: {type: CompilationError, match: BLOCK}
  - name: does_not_compile
    args: {BLOCK: 100}
  - name: far
    tensors: {x: {shape: [3, 100], layout: far, dtype: int8}}
    expect: {out: "2 * x[0]"}
