specrnu: 1
tests: []
