specrun: 1
tests:
  - name: a
    expect: {out: torch.{{ op }}(x)}
