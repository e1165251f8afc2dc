specrun: 1
description: >-
  Random numbers. The integers are compared with Philox as published (Salmon and others, "Parallel random numbers: as
  easy as 1, 2, 3"), and the floats by their distribution.
defaults:
  setup: |
    def philox_4x32(key, counter, rounds=10):
        c0, c1, c2, c3 = (np.array(word, np.uint64) for word in np.broadcast_arrays(*counter))
        k0, k1, low = key & 0xFFFFFFFF, key >> 32 & 0xFFFFFFFF, 0xFFFFFFFF
        for _ in range(rounds):
            p, q = c0 * 0xD2511F53, c2 * 0xCD9E8D57
            c0, c1, c2, c3 = (q >> 32) ^ c1 ^ k0, q & low, (p >> 32) ^ c3 ^ k1, p & low
            k0, k1 = (k0 + 0x9E3779B9) & low, (k1 + 0xBB67AE85) & low
        return np.stack([c0, c1, c2, c3]).astype(np.int64)

    def largest_gap(sample, cdf):
        """The Kolmogorov-Smirnov statistic, times the root of the sample's size."""
        below = cdf(sample.double().sort()[0])
        return (below - (torch.arange(len(below), device="cpu") + 0.5) / len(below)).abs().max() * len(below)**0.5
tests:
  - name: integers
    ops:
      randint: {code: "(tl.randint(seed, offset, rounds),)", streams: 1}
      randint4x: {code: "tl.randint4x(seed, offset, rounds)", streams: 4}
    matrix:
      - {seed: [0, 1, -1, 4294967297], first: [0], rounds: [10]}
      - {seed: [42], first: [0, 8589934560], rounds: [7, 10]}
    kernel: |
      @triton.jit
      def draw(out, seed, first, rounds: tl.constexpr):
          i = tl.arange(0, 64)
          offset = first + i
          streams = {{ op.code }}
          for stream in tl.static_range(len(streams)):
              tl.store(out + stream * 64 + i, streams[stream])
    tensors: {out: {shape: [op.streams, 64], dtype: uint32}}
    expect:
      out: philox_4x32(seed, [(first + np.arange(64)) % 2**32, (first + np.arange(64)) >> 32, 0, 0], rounds)[:op.streams]

  - name: philox
    template: block
    ops:
      philox: {code: "tl.philox(5 + 2**32 * 9, x, y, x ^ y, x & y)[3]"}
      philox_impl: {code: "tl.philox_impl(x, y, x ^ y, x & y, tl.full([], 5, x.dtype), tl.full([], 9, x.dtype))[3]"}
    dtypes: [uint32]
    matrix: {shape_y: [same]}
    tensors: {xs: {values: typical()}, ys: {values: typical()}}
    expect:
      out: philox_4x32(5 + 2**32 * 9, [each.cpu().numpy() for each in (xs, ys, xs ^ ys, xs & ys)])[3]

  - name: distribution
    description: A true sample exceeds either bound less than once in a thousand seeds, and these seeds are fixed.
    ops:
      rand: {code: "(tl.rand(seed, i), tl.rand(seed + 1, i))", streams: 2, normal: false}
      rand4x: {code: "tl.rand4x(seed, i)", streams: 4, normal: false}
      randn: {code: "(tl.randn(seed, i), tl.randn(seed + 1, i))", streams: 2, normal: true}
      randn4x: {code: "tl.randn4x(seed, i)", streams: 4, normal: true}
    matrix: {seed: [0, 1099511627776]}
    kernel: |
      @triton.jit
      def draw(out, seed):
          i = tl.program_id(0) * 256 + tl.arange(0, 256)
          streams = {{ op.code }}
          for stream in tl.static_range(len(streams)):
              tl.store(out + stream * 4096 + i, streams[stream])
    tensors: {out: {shape: [op.streams, 4096], role: out}}
    grid: [16]
    assert:
      - op.normal or (out >= 0) & (out < 1)
      - "largest_gap(out.cpu().ravel(), torch.special.ndtr if op.normal else lambda u: u) < 2"
      - out.cpu().corrcoef().triu(1).abs() < 4 / 4096**0.5

  - name: uint_to_uniform_float
    description: Not even the extreme integers leave [0, 1).
    template: block
    ops: {convert: {code: tl.uint_to_uniform_float(x), dtype: float32}}
    dtypes: [int32, uint32, int64, uint64]
    tensors: {xs: {values: "torch.where(uniform() < 0.5, edges().long(), integers(-2**63, 2**63 - 1))"}, out: {role: out}}
    expect: {out: null}
    tolerance: null
    assert: ["(out >= 0) & (out < 1)", out.max() > 0.8, out.min() < 0.01]

  - name: box_muller
    template: block
    ops:
      cosine: {code: "tl.pair_uniform_to_normal(x, y)[0]", ref: np.sqrt(-2 * np.log(x)) * np.cos(2 * np.pi * y)}
      sine: {code: "tl.pair_uniform_to_normal(x, y)[1]", ref: np.sqrt(-2 * np.log(x)) * np.sin(2 * np.pi * y)}
    matrix: {shape_y: [same]}
    tensors: {xs: {values: "uniform(0.001, 0.99)"}, ys: {values: "uniform(0, 1)"}}
    tolerance: null
