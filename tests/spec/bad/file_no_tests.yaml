specrun: 1
