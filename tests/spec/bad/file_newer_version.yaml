specrun: 2
cases: []
