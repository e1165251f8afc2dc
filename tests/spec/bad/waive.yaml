specrun: 1
defaults: {template: unary, ops: [exp]}
tests:
  - name: misspelt
    waive: {check: [inputs, unwriten], reason: only a part counts}
  - name: without_a_reason
    waive: {check: inputs}
  - name: bad_condition
    waive: {check: inputs, reason: consumed, when: taget == "hip"}
  - name: bad_match
    xfail: {reason: known, match: "wrong ("}
  - name: cap_without_a_ratio
    tolerance: {max_mismatched_error: 1}
