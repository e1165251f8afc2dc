specrun: true
tests: []
