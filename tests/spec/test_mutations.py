"""Any mutation of a valid spec gives cases or a located message, never a traceback."""

import os
import pickle
import random
import re

import pytest

from specrun.spec import load_spec

ROUNDS = int(os.environ.get("SPECRUN_MUTATIONS", "150"))
FILES = {
    "spec.yaml": """\
specrun: 1
defaults:
  dtypes: &floats [float16, float32]
  setup: [helpers.py, "scale = 2"]
tests:
  - name: mapped
    template: mapped
    ops: {neg: {code: -v, ref: -x}, same: {code: v, ref: x}}
    matrix:
      - {n: [1, 3]}
      - M, n: [[1, 2], [3, 4]]
    exclude: n == 3 and dtype == float16
    raises: {when: op == "same" and target != "hip", type: Error, match: "a.*{{ op }}"}
    ir: [{stage: ttir, contains: [load], count: 1}]
  - name: called
    marks: slow
    dtypes: {x: *floats}
    shapes: [[2, 3], 4]
    layouts: padded
    kernel: |
      @triton.jit
      def k(x):
          tl.store(x, {{ dtype_x.bits }})
    tensors:
      x: {grad: true, values: normal(0, 1)}
      result: {dtype: float32}
    args:
      a, b: [1, x.numel()]
    call: twice(k, x, a)
    expect: {result: x * scale, x.grad: 2}
    assert: result.isfinite()
    tolerance: {<<: {rtol: 1e-3}, output: result}
    options: {num_warps: 4}
    env: {A: 1}
    xfail: {reason: why, strict: false}
    timeout: 10
""",
    "mapped.py.j2": """\
{% macro load(name) %}tl.load({{ name }}){% endmacro %}
@triton.jit
def mapped(x, out, n):
    {% for i in range(n) %}
    v = {{ load("x") }}.to({{ dtype | tl }})
    {% endfor %}
    tl.store(out, {{ op.code }})
""",
    "mapped.yaml": """\
tensors:
  x: {shape: [n]}
  out: {shape: n, role: out}
grid: [1]
expect:
  out: '{{ op.ref }}'
""",
    "helpers.py": "def twice(kernel, x, a):\n    return 2 * x\n",
}
TOKEN = re.compile(r"""[\w.]+|"[^"\n]*"|\s+|.""")
ODD = [
    *"[]{}(),:*&!|>%@`#?~-'\"\\\t\n\0é\u00a0",
    *("{{", "}}", "{%", "null", "[]", "{}", "[[]]", "[null]", "{a: 1}", "''", "nan", "-1", "1e999", "true", "ints"),
    *('"\\0"', '"\\ud800"', '"\\n"', "<<", "*floats", "!!int x", "!!map", "---", "9" * 400, "x" * 300, "1.5", "0"),
]


def mutate(text, chance):
    if chance.random() < 0.25:
        lines = text.splitlines(keepends=True)
        place = chance.randrange(len(lines))
        lines[place : place + chance.randrange(2)] = chance.sample(lines, chance.randrange(2))
        return "".join(lines)
    if chance.random() < 0.4 and (values := list(re.finditer(r"(?<=: )(\[[^\[\]\n]*\]|[^,{}\n]+)|(?<=: ).+", text))):
        value = chance.choice(values)
        return text[: value.start()] + chance.choice(ODD) + text[value.end() :]
    tokens = TOKEN.findall(text)
    place = chance.randrange(len(tokens))
    tokens[place : place + chance.randrange(2)] = [chance.choice(chance.choice([ODD, tokens, [""]]))]
    return "".join(tokens)


def test_the_unchanged_files_are_valid(folder):
    paths = [folder.write(name, text) for name, text in FILES.items()]
    assert len(load_spec(paths[0]).cases) == 18


@pytest.mark.parametrize("seed", range(4))
def test_mutations(folder, seed):
    chance = random.Random(seed)
    for _ in range(ROUNDS):
        files = dict(FILES)
        for name in chance.choices(list(files), [12, 3, 3, 1], k=chance.choice([1, 1, 2])):
            files[name] = mutate(files[name], chance) or "\n"
        paths = [folder.write(name, text.encode()) for name, text in files.items()]
        spec = load_spec(paths[0])
        assert bool(spec.cases) != bool(spec.problems)
        for problem in spec.problems:
            assert 1 <= problem.at.line <= files[os.path.basename(problem.at.file)].count("\n") + 1
            assert problem.at.column >= 1 and str(problem).isprintable()
        for case in spec.cases:
            assert pickle.loads(pickle.dumps(case.build())).name == case.name
