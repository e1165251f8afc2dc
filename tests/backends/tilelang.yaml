specrun: 1
description: Right and wrong TileLang kernels; test_tilelang.py holds the verdict of each.
defaults:
  backend: tilelang
  setup: |
    def scaling(N, factor=2, length=64, dtype="float32"):
        @T.prim_func
        def main(x: T.Tensor((N,), dtype), out: T.Tensor((N,), dtype)):
            with T.Kernel(1, threads=64):
                for i in T.Parallel(length):
                    out[i] = x[i] * factor
        return main
  tensors:
    x: {shape: [64]}
    out: {shape: [64]}
  args: {N: 64}
  expect: {out: 2 * x}
tests:
  - name: factory
    dtypes: [float32]
    kernel: scaling
    ir: {stage: source, contains: __global__, lacks: atomicAdd}
    assert: stdout == ""
  - name: named
    kernel: tilelang_kernels.py:scaled
    matrix: {factor: [2]}
  - name: compiled_in_setup
    kernel: |
      compiled = tilelang.compile(scaling(64), out_idx=[1], target="cuda")
    skip: {when: target == "hip", reason: it names its target}
  - name: eager
    kernel: &eager |
      @tilelang.jit
      def eager(x, factor):
          N = T.const("N")
          x: T.Tensor[[N], T.float32]
          out = T.empty((N,), T.float32)
          with T.Kernel(1, threads=64):
              for i in T.Parallel(N):
                  out[i] = x[i] * factor
          return out
    args: {factor: 2}
  - name: scalar_parameter
    matrix: {factor: [2.0]}
    kernel: |
      n = T.dynamic("n")

      @T.prim_func
      def main(x: T.Tensor((n,), "float32"), factor: T.float32, out: T.Tensor((n,), "float32")):
          with T.Kernel(T.ceildiv(n, 32), threads=32) as block:
              for i in T.Parallel(32):
                  out[block * 32 + i] = x[block * 32 + i] * factor
  - name: call
    kernel: *eager
    tensors: {out: null}
    call: eager(tilelang.compile(scaling(N), out_idx=-1)(x), 3)
    expect: {out: null, result: 6 * x}
    ir: {stage: source, contains: "launch_bounds", count: 2}
  - name: tuned
    matrix: {last: [2, 3]}
    kernel: |
      @tilelang.autotune(configs=[{"factor": 0}, {"factor": 2}, {"factor": {{ last }}}])
      @tilelang.jit
      def tuned(N, factor=1):
          assert factor, "no such config"
          return scaling(N, factor)

  - name: wrong_values
    kernel: scaling
    args: {factor: 3}
  - name: unwritten
    kernel: scaling
    args: {length: 63}
  - name: unwritten_in_call
    tensors: {out: null}
    call: tilelang.compile(scaling(N, length=63), out_idx=-1)(x)
    expect: {out: null, result: 2 * x}
  - name: stray_write
    kernel: |
      @T.prim_func
      def main(x: T.Tensor((64,), "float32"), out: T.Tensor((64,), "float32")):
          with T.Kernel(1, threads=64):
              for i in T.Parallel(65):
                  out[i] = 2 * x[i % 64]
    options: {pass_configs: {tl.disable_safe_memory_legalize: true}}
  - name: wrong_dtype
    kernel: scaling
    args: {dtype: float16}
  - name: wrong_ir
    kernel: scaling
    ir: {stage: source, contains: atomicAdd}
  - name: wrong_ir_of_a_config
    kernel: |
      @tilelang.autotune(configs=[{"factor": 2}, {"factor": 7}])
      @tilelang.jit
      def tuned(N, factor=1):
          return scaling(N, factor)
    tensors: {out: {role: scratch}}
    ir: {stage: source, lacks: '7\.0'}
    expect: {out: null}

  - name: refused
    matrix:
      match: {rightly: "(?i)layout|index", by_its_source: marker_in_the_source}
    kernel: &refused |
      def refused(N):
          @T.prim_func
          def main(x: T.Tensor((N,), "float32"), out: T.Tensor((N,), "float32")):
              with T.Kernel(1, threads=64):
                  part = T.alloc_fragment((N,), "float32")
                  part[5] = x[0]  # marker_in_the_source
                  for i in T.Parallel(N):
                      out[i] = part[i] + part[5]
          return main
    raises: {type: CompilationError, match: "{{ match }}"}
  - name: does_not_compile
    kernel: *refused
  - name: mistyped
    kernel: |
      def mistyped(N):
          @T.prim_func
          def main(x: T.Tensor((N,), "float32"), out: T.Tensor((N,), "float32")):
              with T.Kernel(1, threads=64):
                  T.no_such_thing(x, out)
          return main
  - name: nothing_refused
    kernel: scaling
    raises: {type: CompilationError}
  - name: refused_by_nvcc
    kernel: |
      @T.prim_func
      def main(x: T.Tensor((64,), "float32"), out: T.Tensor((64,), "float32")):
          with T.Kernel(1, threads=64):
              out[0] = T.call_extern("float32", "no_such_function", x[0])

  - name: unbound
    kernel: scaling
    tensors: {x: null, xs: {shape: [64]}}
    expect: {out: 2 * xs}
  - name: unknown_option
    kernel: scaling
    options: {num_warps: 4}
  - name: no_factory
    kernel: |
      def nothing(N):
          return N

  - name: triton_afterwards
    backend: triton
    setup: null
    kernel: |
      @triton.jit
      def double(x, out, N: tl.constexpr):
          tl.store(out + tl.arange(0, N), 2 * tl.load(x + tl.arange(0, N)))
