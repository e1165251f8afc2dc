specrun_known: 1
xfail:
  - entry: activations
    file: specs/activations.yaml
    when: target == "interpreter" and op == "wrong"
    reason: 'out: wrong'
