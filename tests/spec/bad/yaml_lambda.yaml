specrun: 1
tests:
  - name: a
    grid: lambda meta: (1,)
