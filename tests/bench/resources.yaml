specrun: 1
defaults:
  setup: |
    @triton.jit
    def centre(x, out, N: tl.constexpr):
        i = tl.arange(0, N)
        row = tl.load(x + i)
        tl.store(out + i, row - tl.max(row))

    def with_warps(warps):
        """Each thread may hold 64 registers, and one warp has more than that to keep."""
        return {"num_warps": warps, **({"waves_per_eu": 8} if is_amd() else {"maxnreg": 64})}

    def config(warps):
        return triton.Config({"waves_per_eu": 8}, warps) if is_amd() else triton.Config({}, warps, maxnreg=64)

    def is_amd():
        return not triton.knobs.runtime.interpret and triton.runtime.driver.active.get_current_target().backend == "hip"
  tensors:
    x: {shape: [4096]}
    out: {shape: [4096]}
  call: centre[(1,)](x, out, 4096, **with_warps(warps))
  expect:
    out: x - x.max()
  resources: {spills: 0}
tests:
  - name: spills
    matrix: {warps: [1, 8]}

  - name: registers
    matrix: {warps: [8], limit: [4, 64]}
    resources:
      - {registers: 4, when: limit == 4}
      - {registers: 64}

  - name: shared
    matrix: {warps: [1, 8]}
    resources: {shared: 0}

  - name: tuned
    matrix: {warps: [1, 4]}
    call: triton.autotune([config(8), config(warps)], [])(centre)[(1,)](x, out, 4096)

  - name: waived
    matrix: {warps: [1]}
    waive: {check: resources, reason: it is still the fastest}

  - name: alone
    matrix: {warps: [1, 8]}
    tensors: {out: {role: scratch}}
    expect: null

  - name: a_stack_is_no_spill
    kernel: |
      @triton.jit
      def shout(x, out):
          tl.device_print("x", tl.sin(tl.load(x)))
          tl.store(out + tl.arange(0, 4096), 0.0)
    call: null
    expect: {out: 0}

  - name: no_binary
    call: out.copy_(x - x.max())
    waive: {check: vacuous, reason: it launches nothing}

  - name: no_binary_alone
    call: x + 1
    expect: null
    tensors: {out: null}
