# `note` writes down each size at which an entry runs. A case is wrong where `bad` holds.
specrun: 1
defaults:
  setup: |
    import os, signal

    @triton.jit
    def mark(out, N, BLOCK: tl.constexpr):
        tl.store(out, N)

    def note(entry, out, size, bad=False, others=()):
        with open(f"{entry}.sizes", "a") as file:
            print(size, *others, file=file)
        mark[(1,)](out, size + bad, BLOCK=24)
  tensors: {out: {shape: [], dtype: int64}}
  expect: {out: N}
  matrix: {N: [10]}
  vary: {N: [1, 12]}
tests:
  - {name: picked, vary: {N: [0, 700]}, call: "note('picked', out, N)"}
  - name: tied
    matrix: {N: [12], heads: [2]}
    vary: {N: {range: [4, 100], step: 4, when: N % heads == 0}, heads: [1, 5]}
    exclude: N == 24
    call: "note('tied', out, N, others=[heads])"
  - {name: rendered, call: "note('rendered', out, {{ N }}, bad={{ N == 7 }})"}
  - {name: waived, call: "note('waived', out, N, N == 7)", waive: {check: sizes, reason: too slow}}
  - {name: partly_waived, call: "note('other', out, N, N == 7)", waive: {check: sizes, when: N == 7, reason: odd}}
  - {name: skipped, call: "note('other', out, N, N == 7)", skip: {when: N == 7, reason: unlucky}}
  - {name: known, call: "note('other', out, N, N == 7)", xfail: {reason: a bug}}
  - {name: known_and_new, call: "note('other', out, N, N in (3, 7))", xfail: {when: N == 3, reason: a bug}}
  - {name: must_raise, call: "note('other', out, N)", raises: {when: N == 2, type: ValueError}}
  - {name: refused, call: "note('other', out, N // (N - 10))", raises: {type: ZeroDivisionError}}
  - {name: faulty_reference, call: "note('other', out, N)", expect: {out: N * (N - 5) // (N - 5)}}
  - {name: faulty_jinja, call: "note('other', out, {{ N * (N - 5) // (N - 5) }})"}
  - {name: faulty_condition, call: "note('other', out, N)", vary: {N: {range: [0, 12], when: 60 % N == 0}}}
  - {name: no_other, call: "note('other', out, N)", vary: {N: {range: [1, 12], when: N == 10}}}
  - name: own_cu_seqlens
    vary: null
    setup: "def cu_seqlens(): return 10"
    tensors: {ends: {shape: [], dtype: int64, values: cu_seqlens()}}
    call: note('other', out, int(ends))
  - name: crashes
    call: "os.kill(os.getpid(), signal.SIGSEGV) if N == 7 else note('other', out, N)"
