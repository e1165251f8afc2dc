specrun: 1
defaults:
  matrix:
    variant: [right, wrong]
  tensors:
    out: {shape: [], dtype: int32}
tests:
  - name: accepted_only_by_the_interpreter
    description: "^CompilationError: .*[Ll]oop-carried variable total"
    kernel: |
      @triton.jit
      def count(out):
          total = 0
          for _ in range(3):
              total += {{ 1 if variant == "right" else 1.0 }}
          tl.store(out, total)
    expect: {out: 3}

  - name: nothing_raised
    description: "^expected CompilationError, but nothing was raised"
    kernel: |
      @triton.jit
      def block(out):
          tl.store(out, tl.sum(tl.arange(0, {{ 3 if variant == "right" else 4 }})))
    raises: {type: CompilationError}

  - name: expected_words_only_in_a_helpers_source
    description: "^expected CompilationError matching 'too wide', but got CompilationError: .*WIDHT"
    kernel: |
      @triton.jit
      def combine(a, b):
          WIDTH: tl.constexpr = 4
          tl.static_assert({{ "WIDTH" if variant == "right" else "WIDHT" }} < 2, "too wide")
          return a + b

      @triton.jit
      def total(out):
          tl.store(out, tl.reduce(tl.arange(0, 4), 0, combine))
    raises: {type: CompilationError, match: too wide}

  - name: another_type_raised
    description: "^expected ValueError, but got KeyError"
    setup: |
      def refuse(kind):
          try:
              raise kind("no")
          except ValueError as error:
              raise RuntimeError("wrapped") from error
    call: refuse(UnicodeError if variant == "right" else KeyError)
    raises: {type: ValueError}

  - name: error_from_the_grid
    description: "^error in the spec: grid: ZeroDivisionError"
    kernel: |
      @triton.jit
      def mark(out):
          tl.static_assert({{ variant == "wrong" }})
          tl.store(out, 1)
    grid: "lambda meta: (1 // (variant == 'right'),)"
    raises: {type: Exception}

  - name: error_from_the_setup
    description: "^error in the spec: setup or kernel source: ValueError: invalid literal"
    setup: size = int("{{ 1 if variant == 'right' else 'one' }}")
    call: int("one")
    raises: {type: ValueError}

  - name: ir_contains
    description: "^ttir: does not contain 'arith.muli'"
    kernel: |
      @triton.jit
      def grow(out, n):
          tl.store(out, n {{ "*" if variant == "right" else "+" }} n)
    args: {n: 2}
    expect: {out: 4}
    ir: {stage: ttir, contains: arith.muli}

  - name: ir_ignores_variable_names
    description: "^llir: does not contain 'atomicrmw\\|atom'"
    kernel: |
      @triton.jit
      def store(out):
          atomicrmw = tl.program_id(0) + 1
          {{ "tl.atomic_xchg" if variant == "right" else "tl.store" }}(out, atomicrmw)
    expect: {out: 1}
    ir: {stage: llir, contains: "atomicrmw|atom"}

  - name: ir_count_and_lacks
    description: "^ttgir: 'tt.store' matches 2 times, not 1"
    kernel: |
      @triton.jit
      def store(out):
          tl.store(out, 1)
          {{ "tl.store(out + tl.program_id(0), 1)" if variant == "wrong" }}
    tensors:
      out: {role: out}
    ir: {stage: ttgir, contains: tt.store, count: 1, lacks: tt.load}
