specrun: 1
description: >-
  Arithmetic on `arange` and constants. The compiler works out which neighbours are equal, consecutive or aligned, and
  then computes one for several or merges their loads and stores. It can do so only where a thread holds several.
defaults:
  template: binary
  shapes: [1024]
tests:
  - name: with_a_literal
    ops: ["+", "-", "*", "//", "%", "&", "|", "^", minimum, maximum, "<", "<=", ">", ">=", "==", "!="]
    dtypes: [int32]
    matrix:
      source_x: &ranges
        rising: index
        negative: index - 64
        shifted: index + 3
        falling: 64 - index
        steps: index // 4
        cycle: index % 64
      source_y: [literal]
      value_y: [32]
    xfail:
      - when: op == "//" and source_x == "index - 64" and arch == "sm_90" and triton_version < (3, 7)
        reason: &negative the compiler takes a division of consecutive values to round down, even if they are negative
      - when: op == "//" and source_x == "index - 64" and target != "interpreter"
        reason: *negative
        strict: false

  - name: literal_first
    ops: ["-", "//", "%", "<", "<=", ">", ">="]
    dtypes: [int32]
    matrix:
      source_x: [literal]
      value_x: [64]
      source_y: {positive: index + 32, negative: index - 1024}

  - name: divided
    ops: ["//", "%"]
    matrix:
      - dtype: [int8, int16, int64]
        source_x: {rising: index, negative: index - 64}
        source_y: [literal]
        value_y: [32]
      - dtype: [uint8, uint32]
        source_x: {rising: index, negative: index - 64, shifted: index + 3}
        source_y: [literal]
        value_y: [32]
      - dtype: [int32]
        source_x: {rising: index, negative: index - 64, far_negative: index - 4096, multiples: index * 4}
        source_y, value_y: [[literal, 2], [literal, 12], [literal, -8], [argument, 16]]
    xfail:
      - when: >-
          op == "//" and dtype in ints and (source_x in ("index - 64", "index - 4096") or dtype == int8) and arch ==
          "sm_90" and triton_version < (3, 7)
        reason: *negative
      - when: >-
          op == "//" and dtype in ints and (source_x in ("index - 64", "index - 4096") or dtype == int8) and target !=
          "interpreter"
        reason: *negative
        strict: false

  - name: shifted
    ops: ["<<", ">>"]
    dtypes: [int32, uint8]
    matrix:
      source_x: *ranges
      source_y: [literal]
      value_y: [2]

  - name: two_ranges
    ops: ["+", "-", "*", "//", "%", "&", "^", minimum, "<", ">=", "=="]
    dtypes: [int32]
    matrix:
      source_x: {rising: index, cycle: index % 64}
      source_y: {positive: index + 32, steps: index // 16 * 16 + 16, pairs: index // 2 * 8 + index % 2 + 8}

  - name: as_an_address
    ops: ["+", "-", "*", "//", "%", "&", "|", "^", "<<", ">>", minimum, maximum]
    dtypes: [int32]
    matrix:
      - {source_x: *ranges, source_y: [literal], value_y: [8], placement: [address]}
      - source_x: {rising: index}
        source_y: {cycle: index % 8 + 1, steps: index // 256 + 1}
        placement: [address]
      - {source_x: [literal], value_x: [64], source_y: {cycle: index % 8 + 1}, placement: [address]}
    exclude: op == "<<" and source_x != "literal" and source_y != "index // 256 + 1"  # beyond the table
    tensors: &table
      table: {shape: [2 * CENTRE], values: "(arange() - CENTRE).clamp(lowest, highest)"}
    args: {CENTRE: 16400}
    xfail:
      - when: op in ("//", "%") and source_x == "index - 64" and arch == "sm_90" and triton_version < (3, 7)
        reason: *negative
      - when: op in ("//", "%") and source_x == "index - 64" and target != "interpreter"
        reason: *negative
        strict: false

  - name: narrow_address
    description: These ranges wrap around.
    ops: ["+"]
    dtypes: [int8, uint8]
    matrix:
      source_x: {rising: index, negative: index - 64}
      source_y: [literal]
      value_y: [0, 3, 16]
      placement: [address]
    tensors: *table
    args: {CENTRE: 256}
    xfail:
      - when: value_y == 3 and sm == 90 and triton_version[:2] == (3, 9)
        reason: &wraps a masked load takes 8-bit offsets for consecutive where they wrap around
      - when: value_y == 3 and target != "interpreter" and triton_version >= (3, 9)
        reason: *wraps
        strict: false

  - name: as_a_mask
    ops: ["<", "<=", ">", ">=", "==", "!="]
    dtypes: [int32]
    matrix:
      - {source_x: *ranges, source_y: [literal], value_y: [32], placement: [mask]}
      - {source_x: [argument], value_x: [48], source_y: {rising: index, negative: index - 64}, placement: [mask]}

  - name: of_floats
    ops: ["+", "*", "/", "<", maximum]
    dtypes: [float16, float32]
    matrix:
      source_x: {negative: index - 64, steps: index // 4}
      source_y: [literal]
      value_y: [32]

  - name: unary
    template: unary
    ops: ["-", "~", abs]
    dtypes: [int32]
    matrix: {source_x: *ranges}

  - name: chosen
    template: ternary
    ops: [where]
    dtypes: [int32]
    matrix:
      source_x: {rising: index}
      source_y: {negative: index - 64, steps: index // 4}
      source_z: {head: index < 34, odd: index % 2, runs: index // 8 % 2, scalar: scalar}
      placement: [straight, address]
    tensors: *table
    args: {CENTRE: 1024}

  - name: narrowed
    description: Values that are known to be small are computed two to a register.
    template: unary
    ops:
      residue: {code: (x * 9 + 1) % 1000, ref: (x * 9 + 1) % 1000}
      chosen_residue:
        code: tl.where(x // 8 % 2 == 1, (x * 9 + 1) % 1000, x)
        ref: torch.where(x // 8 % 2 == 1, (x * 9 + 1) % 1000, x)
      digits: {code: x // 10 % 10 + x % 10 * 10 + 1, ref: x // 10 % 10 + x % 10 * 10 + 1}
    dtypes: [int32]
    shapes: [256]
    matrix:
      source_x: {cycle: index % 256}
      placement: [straight, tile, alternate]
      num_warps: [1, 2]
