specrun: 1
tests:
  - name: rope
    setup: &rope |
      from liger_kernel.ops.rope import LigerRopeFunction

      def angles(length, depth):
          half = torch.arange(length)[:, None] * 100.0 ** (-2 * torch.arange(depth // 2) / depth)
          return torch.cat([half, half], dim=-1)[None]

      def rotated(x, cos, sin):
          first, second = x.chunk(2, dim=-1)
          return x * cos[:, None] + torch.cat([-second, first], dim=-1) * sin[:, None]
    dtypes: [float32, bfloat16]
    layouts: [contiguous, transposed, padded]
    matrix:
      batch, q_heads, k_heads, length, depth: [[1, 1, 1, 1, 2], [2, 6, 3, 5, 40], [1, 32, 8, 33, 128]]
    tensors:
      # Rotated in place where their layout allows it.
      q: {shape: [batch, q_heads, length, depth], grad: true, role: scratch}
      k: {shape: [batch, k_heads, length, depth], grad: true, role: scratch}
      cos: {shape: [1, length, depth], values: "angles(length, depth).cos()"}
      sin: {shape: [1, length, depth], values: "angles(length, depth).sin()"}
    call: LigerRopeFunction.apply(q, k, cos, sin)
    expect:
      result: (rotated(q, cos, sin), rotated(k, cos, sin))

  - name: rope_by_batch
    description: Each sequence of the batch has angles of its own.
    setup: *rope
    tensors:
      q: {shape: [3, 6, 5, 40], grad: true, role: scratch}
      k: {shape: [3, 3, 5, 40], grad: true, role: scratch}
      cos: {shape: [3, 5, 40], values: "angles(15, 40).cos().view(3, 5, 40)"}
      sin: {shape: [3, 5, 40], values: "angles(15, 40).sin().view(3, 5, 40)"}
    call: LigerRopeFunction.apply(q, k, cos, sin)
    expect:
      result: (rotated(q, cos, sin), rotated(k, cos, sin))
