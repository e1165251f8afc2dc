specrun: 1
description: The kernel that stands between jax-triton and the one under test, launched here by Triton itself.
tests:
  - name: wrapped
    shapes: [[5, 7]]
    layouts: [padded, transposed, misaligned]
    setup: |
      from specrun.backends.jax.wrapper import Wrapper
      from specrun.backends.triton.state import state

      @triton.jit
      def rows(out, scale, pair, strides, N: tl.constexpr):
          at = tl.program_id(0) * strides[0] + tl.arange(0, 8) * strides[1]
          inside = tl.arange(0, 8) < N
          total = tl.load(pair[0] + at, mask=inside) + tl.load(pair[1] + at, mask=inside).to(tl.float32, bitcast=True)
          tl.store(out + at, scale * total + tl.load(out + at, mask=inside), mask=inside)

      rows.params = triton.JITFunction(rows.fn).params  # an interpreted kernel has none

      def through_buffers(x, out):
          arguments = dict(out=out, scale=3, pair=(x, x.view(torch.int32)), strides=x.stride(), N=x.shape[1])
          wrapper = Wrapper(rows, arguments, ["N"], state.launches.memory)
          copies = [buffer.clone() for buffer in wrapper.buffers]
          launch = wrapper.jitted(repeat_buffers=False)[(x.shape[0],)]
          launch(*copies, *wrapper.scalars, **wrapper.constants, tuned_N=x.shape[1], variant=0)
          for buffer, copy in zip(wrapper.buffers, copies):
              buffer.copy_(copy)
          return len(copies)
    tensors: {x: {}, out: {values: arange()}}
    call: through_buffers(x, out)
    expect: {out: out + 6 * x, result: 2}
