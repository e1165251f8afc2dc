specrun_known: 1
xfail:
  - entry: activations
    file: specs/activations.yaml
    when: target == "interpreter" and op == "wrong"
    reason: 'out: wrong'
  - entry: varied
    file: specs/keys.yaml
    when: target == "interpreter" and variant == "wrong"
    reason: 'out: never written'
