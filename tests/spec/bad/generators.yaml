specrun: 1
defaults:
  call: print()
  assert: "True"
tests:
  - name: arguments
    tensors:
      lens: {shape: [4], dtype: int32, values: "seqlens(64, pages=16)"}
      table: {shape: [4, 4], dtype: int32, values: "page_table(lens, 16)"}
      cache: {shape: [16, 16], live: "live_slot(table, lens, 16)"}
      ids: {dtype: int32, values: routing(8)}
  - name: dtypes
    dtypes: [float16]
    tensors:
      ids: {shape: [4, 2], values: routing(8)}
      packed: {values: pack4(ids)}
      scales: {shape: [4], dtype: float8_e8m0}
  - name: hidden
    tensors:
      seqlens: {shape: [4], dtype: int32, values: seqlens(9)}
      queries: {shape: [4], dtype: int32, values: seqlens(seqlens)}
    args: {order: permutation()}
  - name: outputs
    tensors:
      a: {shape: [4]}
      b: {shape: [4]}
      c: {shape: [4], role: out, live: "arange() < 2"}
    expect:
      a, bb: [1, 2, 3]
  - name: repeated
    tensors: {a: {shape: [4]}, b: {shape: [4]}}
    expect:
      a: 1
      b, a: [1, 2]
  - name: unquoted
    tensors: {a: {shape: [4]}, b: {shape: [4]}}
    expect: {a, b: "divmod(7, 2)"}
