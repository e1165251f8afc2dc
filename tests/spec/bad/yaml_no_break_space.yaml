specrun: 1
tests: []
