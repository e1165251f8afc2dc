specrun: 1
tests:
  - name: a
	call: f()
