specrun: 1
tests:
  - name: activations
    template: activation
    dtypes: [float16, float32]
    ops:
      relu: {code: "tl.maximum(v, 0)", ref: x.relu()}
      wrong: {code: "tl.maximum(v, 1)", ref: x.relu()}
