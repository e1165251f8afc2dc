specrun: 1
description: >-
  Honest kernels (bug `none`), which the default tolerance must pass, and planted bugs, which it should catch.
  calibrate.py runs this file under many seeds.
defaults:
  setup: import kernels
  dtypes: [float16, bfloat16, float32, float64]
tests:
  - name: geglu
    matrix:
      - {bug: [none], count: [10007, 1], spread: [0.01, 1, 8]}
      - {bug: [approximate_gelu, narrow_intermediates, tail_unwritten, store_past_the_end], count: [10007], spread: [1]}
    exclude: bug == "narrow_intermediates" and dtype.bits == 16  # one more rounding is no bug
    tensors:
      x: {shape: [count], values: "normal(0, spread)"}
      y: {shape: [count]}
    call: kernels.geglu(x, y, bug)
    expect:
      result: torch.nn.functional.gelu(x) * y

  - name: sum
    matrix:
      - {bug: [none], rows: [1, 9], terms: [1000, 100000], mean: [0, 1]}
      - {bug: [last_term_dropped, load_past_the_end], rows: [1], terms: [1000], mean: [0]}
      - {bug: [last_term_dropped, narrow_intermediates], rows: [9], terms: [100000], mean: [0]}
    tensors:
      x: {shape: [rows, terms], values: "normal(mean, 1) / 4"}
    call: kernels.row_sum(x, bug)
    expect:
      result: x.sum(1)

  - name: atomic_sum
    matrix:
      - {bug: [none], terms: [1000, 100000], mean: [0, 1]}
      - {bug: [output_not_zeroed], terms: [1000], mean: [0]}
    tensors:
      x: {shape: [terms], values: "normal(mean, 1) / 4"}
    call: kernels.atomic_sum(x, bug)
    expect:
      result: x.sum()

  - name: cumsum
    matrix:
      - {bug: [none], terms: [1000, 100000], mean: [0, 1]}
      - {bug: [exclusive, narrow_intermediates], terms: [100000], mean: [0]}
    tensors:
      x: {shape: [terms], values: "normal(mean, 1) / 4"}
    call: kernels.cumsum(x, bug)
    expect:
      result: x.cumsum(0)

  - name: softmax
    matrix:
      - {bug: [none], columns: [100, 8000], spread: [1, 10]}
      - {bug: [padding_is_zero, all_zeros, narrow_intermediates], columns: [8000], spread: [1]}
    exclude: bug == "narrow_intermediates" and dtype.bits == 16
    tensors:
      x: {shape: [4, columns], values: "normal(0, spread)"}
    call: kernels.softmax(x, bug)
    expect:
      result: x.softmax(1)

  - name: layer_norm
    matrix:
      - {bug: [none], "rows, columns": [[3, 100], [100, 1000]], mean: [0, 10]}
      - bug: [padding_in_the_variance, divides_by_n_minus_1, eps_left_out, dx_lacks_a_term, dw_lacks_a_row, narrow_intermediates]
        rows, columns: [[100, 1000]]
        mean: [1]
    tensors: &norm_tensors
      x: {shape: [rows, columns], values: "normal(mean, 1)", grad: true}
      weight: {shape: [columns], grad: true}
    call: kernels.Norm.apply(x, weight, True, bug)
    expect:
      result: torch.nn.functional.layer_norm(x, [columns], weight, eps=2**-17)

  - name: rms_norm
    matrix:
      - {bug: [none], "rows, columns": [[3, 100], [100, 1000]], mean: [0, 10]}
      - {bug: [dx_lacks_a_term, dw_lacks_a_row, narrow_intermediates], "rows, columns": [[100, 1000]], mean: [0]}
    tensors: *norm_tensors
    call: kernels.Norm.apply(x, weight, False, bug)
    expect:
      result: x * torch.rsqrt(x.square().mean(1, keepdim=True) + 2**-17) * weight

  - name: matmul
    matrix:
      - {bug: [none], K: [65, 4097], mean: [0, 1]}
      - {bug: [last_term_dropped, narrow_intermediates, tf32], K: [4097], mean: [0]}
    exclude: bug == "tf32" and dtype != float32
    tensors:
      a: {shape: [30, K], values: "normal(mean, 1)"}
      b: {shape: [K, 31], values: "normal(mean, 1)"}
    call: kernels.matmul(a, b, bug)
    expect:
      result: a @ b
    tolerance: {when: bug == "tf32", precision: float32}  # a dot that asks for TF32 is no bug unless this says so

  - name: attention
    matrix:
      - {bug: [none], length: [70, 1000], causal: [false, true], spread: [1, 4]}
      - {bug: [padded_keys_attended, total_not_rescaled, narrow_intermediates], length: [1000], causal: [false], spread: [1]}
      - {bug: [mask_off_by_one], length: [1000], causal: [true], spread: [1]}
    tensors:
      q: {shape: [length, 64], values: "normal(0, spread)"}
      k: {shape: [length, 64]}
      v: {shape: [length, 64]}
    call: kernels.attention(q, k, v, causal, bug)
    expect:
      result: torch.nn.functional.scaled_dot_product_attention(q[None], k[None], v[None], is_causal=causal)[0]
