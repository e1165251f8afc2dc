specrun: 1
tests:
  - name: expert_means
    description: The mean of the tokens of each expert, and their number.
    matrix:
      bug: [none, idle_expert, padding_id, even_load]
      T, E, K: [[16, 8, 2]]
    setup: |
      def means_and_counts(x, ids, experts):
          chosen = (ids[:, :, None] == torch.arange(experts)).any(1).to(x.dtype)
          return chosen.T @ x / chosen.sum(0).clamp_min(1)[:, None], chosen.sum(0).long()
    kernel: |
      @triton.jit
      def expert_means(x, ids, means, counts, T, E, K: tl.constexpr):
          expert, d = tl.program_id(0), tl.arange(0, 8)
          total, count = tl.zeros([8], tl.float32), 0
          for i in range(T * K):
              chosen = tl.load(ids + i){{ " & (E - 1)" if bug == "padding_id" }}
              if chosen == expert{{ " and count < 2 * T * K // E" if bug == "even_load" }}:
                  total += tl.load(x + i // K * 8 + d)
                  count += 1
          tl.store(means + expert * 8 + d, total / {{ "count" if bug == "idle_expert" else "tl.maximum(count, 1)" }})
          tl.store(counts + expert, count)
    tensors:
      x: {shape: [T, 8]}
      ids: {shape: [T, K], dtype: int32, values: "routing(E, padding=-1)"}
      means: {shape: [E, 8]}
      counts: {shape: [E], dtype: int32}
    grid: [E]
    expect:
      means, counts: means_and_counts(x, ids, E)

  - name: unpermute
    matrix: {bug: [none, gathers], n: [3]}
    kernel: |
      @triton.jit
      def unpermute(x, order, out):
          i = tl.program_id(0)
          j = tl.load(order + i)
          tl.store(out + {{ "i, tl.load(x + j)" if bug == "gathers" else "j, tl.load(x + i)" }})
    tensors: {x: {shape: [n]}, order: {shape: [n], dtype: int64, values: permutation()}, out: {shape: [n]}}
    grid: [n]
    expect: {out: "x[order.argsort()]"}
