specrun: 1
defaults:
  matrix:
    variant: [right, wrong]
  setup: |
    @triton.jit
    def scale_rows(x, out, length, factor):
        rows, columns = tl.arange(0, 64)[:, None], tl.arange(0, 8)[None, :]
        i = rows * 8 + columns
        tl.store(out + i, factor * tl.load(x + i, mask=rows < length), mask=rows < length)

    def scaled(x, length, factor=2.0):
        out = torch.empty_like(x)
        scale_rows[(1,)](x.contiguous(), out, length, factor)
        return out

    def first(length):
        return torch.arange(64)[:, None] < length
  tensors:
    x: {shape: [64, 8]}
tests:
  - name: masked_row_is_unwritten
    description: '^out: 8 of 512 elements were never written, all in one row: \[4, 0:8\]'
    kernel: scale_rows
    tensors: {out: {shape: [64, 8], mask: first(5)}}
    args: {length: 5 if variant == "right" else 4, factor: 2.0}
    expect: {out: 2 * x}

  - name: masked_out_rows_may_hold_anything
    description: '^out: 40 of 40 elements are wrong, all in one block: \[0:5, 0:8\]'
    kernel: scale_rows
    tensors: {out: {shape: [64, 8], mask: first(5)}}
    args: {length: 64, factor: 2.0 if variant == "right" else 2.01}
    expect: {out: "torch.where(first(5), 2 * x, nan)"}

  - name: masked_out_rows_do_not_widen_a_ratio
    description: '^result: 8 of 16 elements are wrong'
    tensors: {result: {mask: first(2)}}
    call: scaled(x, 2) * torch.where(first(1), 1, 1 if variant == "right" else 3).to(device)
    expect: {result: 2 * x}
    tolerance: {rtol: 1e-5, max_mismatched_ratio: 0.1}

  - name: mask_follows_a_count_and_the_reference_gives_only_what_counts
    description: '^kept: .* elements are wrong'
    kernel: |
      @triton.jit
      def keep_positive(x, kept, count):
          values = tl.load(x + tl.arange(0, 512))
          keep = (values > 0).to(tl.int32)
          slot = tl.cumsum(keep, 0) - 1
          tl.store(kept + {{ "slot" if variant == "right" else "tl.sum(keep) - 1 - slot" }}, values, mask=keep == 1)
          tl.store(count, tl.sum(keep))
    tensors:
      kept: {shape: [512], mask: torch.arange(512) < after.count}
      count: {shape: [], dtype: int32}
    expect: {kept: "x[x > 0]", count: (x > 0).sum()}

  - name: mask_reaches_the_result_that_is_the_same_tensor
    description: '^out: 8 of 512 elements were never written'
    setup: |
      def into(x, out, length):
          scale_rows[(1,)](x.contiguous(), out, length, 2.0)
          return length, out
    tensors: {out: {shape: [64, 8], mask: first(5)}}
    call: into(x, out, 5 if variant == "right" else 4)
    expect: {out: "2 * x[:5]"}

  - name: no_gradient_flows_from_what_is_masked_out
    description: '^x.grad: 8 of 512 elements are wrong, all in one row: \[4, 0:8\]'
    setup: |
      class Scale(torch.autograd.Function):
          @staticmethod
          def forward(ctx, x):
              return scaled(x, 5), torch.tensor(5)

          @staticmethod
          def backward(ctx, dy, _):
              dx = torch.zeros(64, 8, device=dy.device)
              scale_rows[(1,)](dy.contiguous(), dx, {{ 5 if variant == "right" else 4 }}, 2.0)
              return dx
    tensors:
      x: {grad: true}
      result[-2]: {mask: "first(int(result[1]))"}
    call: Scale.apply(x)
    expect: {"result[0]": 2 * x}

  - name: mask_selects_nothing
    description: the mask of out is false everywhere, so no element was compared
    kernel: scale_rows
    tensors: {out: {shape: [64, 8], mask: first(length)}}
    args: {length: 1 if variant == "right" else 0, factor: 2.0}
    expect: {out: 2 * x}

  - name: reference_reads_the_result
    description: '^result: \d+ of 512 elements are wrong'
    matrix: [{name: [result, after.result], variant: [right, wrong]}]
    call: scaled(x * (torch.rand_like(x) < 0.5), 64, 2.0 if variant == "right" else 1.0)
    expect: {result: "torch.where({{ name }} != 0, 2 * x, 0)"}
    assert: 0.3 < (after.result != 0).float().mean() < 0.7

  - name: reference_is_the_result
    description: the reference of result is what result became
    call: scaled(x, 64)
    expect: {result: "{{ '2 * x' if variant == 'right' else 'result.clone()' }}"}

  - name: shape_comes_from_values
    description: '^out: 2 of 4 elements are wrong'
    kernel: |
      @triton.jit
      def gather(x, index, out, N: tl.constexpr):
          i = tl.arange(0, N)
          tl.store(out + i, tl.load(x + {{ "tl.load(index + i)" if variant == "right" else "i" }}))
    tensors:
      table: {dtype: int32, values: [[0, 1], [9, 500], [-1, -1]]}
      index: {dtype: int32, values: "table[table >= 0]"}
      out: {shape: index.shape}
    args: {N: len(index)}
    expect: {out: "x.flatten()[index]"}
    assert: table.shape == (3, 2)

  - name: reference_takes_indices_from_the_result
    description: '^result\[1\]: 8 of 512 elements were never written'
    tensors:
      x: {values: normal()}
      index: {shape: [64, 8], dtype: int64, values: "integers(0, 8)"}
    call: (x.gather(1, index), scaled(index, 64 if variant == "right" else 63, 1))
    expect: {"result[0]": "x.cpu().gather(1, result[1].cpu())", "result[1]": index}
