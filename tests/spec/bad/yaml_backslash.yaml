specrun: 1
tests:
  - name: a
    raises: {match: "\d+"}
