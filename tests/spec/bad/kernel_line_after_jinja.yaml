specrun: 1
tests:
  - name: copy
    matrix: {n: [1, 3]}
    kernel: |
      @triton.jit
      def copy(x, out):
          {% for i in range(n) %}
          value = tl.load(x)
          {% endfor %}
          {% if n > 1 %}
          tl.store(out, valeu)
          {% endif %}
    tensors:
      x: {shape: [1]}
      out: {shape: [1]}
    expect: {out: x}
