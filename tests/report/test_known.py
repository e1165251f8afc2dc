"""Files of known failures: reading them, validating them, and folding failures into them."""

import json
import random

import pytest

from specrun.conditions.rules import first_applying
from specrun.known.file import load_known
from specrun.known.folding import fold, known_text
from specrun.known.matching import match
from specrun.model.target import Mode, Target
from specrun.report.records import stored_axis
from specrun.spec import load_spec

H100 = Target(Mode.GPU, "cuda", "sm_90", triton="3.6.0")
SPEC = """
specrun: 1
tests:
  - name: {name}
    matrix: {matrix}
    call: print(0)
    assert: "True"
"""
AXES = {
    "op": '["+", "//", "a: b # c", "it\'s \\"so\\"", "two\\nlines", "ü", null, half, float16]',
    "dtype": "[ints, bfloat16, bool]",
    "shape": "[[], [3], [3, 4]]",
    "by": "[0.0, -0.0, 1, 1.0, true, .inf, -.inf, .nan, 1e-30]",
    "kind": "{plain: {n: 1}, fp16: {n: 2}, int8: {n: 3}}",
    "ints": "[1, 2]",
}


def write_spec(project, matrix, name="sum"):
    return load_spec(project.write("specs/a.yaml", SPEC.format(name=json.dumps(name), matrix=matrix)))


def report_of(made, refs, failing):
    stored = [{name: stored_axis(value) for name, value in ref.axes.items()} for ref in refs]
    verdicts = ["failed" if failing(ref) else "passed" for ref in refs]
    return made.report(*(made.case(r.name, v, axes=a) for r, v, a in zip(refs, verdicts, stored, strict=True)))


def covered(project, text, refs, target=H100):
    known = load_known(project.write("known.yaml", text))
    found, unmatched = match(known.rules, [("specs/a.yaml", ref) for ref in refs])
    assert not known.problems and not unmatched, text
    return {ref.name for ref, rules in found.items() if first_applying(rules.xfail, ref.build(), target)}


@pytest.mark.parametrize("seed", range(40))
def test_folded_rules_cover_exactly_the_failing_cases(seed, project, made):
    draw = random.Random(seed)
    names = draw.sample(sorted(AXES), 3)
    matrices = [names[:2], names[:1], names[1:]][: draw.randint(1, 3)]  # a union, whose cases have different axes
    matrix = ", ".join("{" + ", ".join(f"{name}: {AXES[name]}" for name in each) + "}" for each in matrices)
    spec = write_spec(project, f"[{matrix}]", draw.choice(["sum", "1e3", "it's: #1", "null"]))
    assert not spec.problems
    share, salt = draw.choice([0.1, 0.5, 0.9, 1]), draw.random()
    reads = draw.choice([names[:1], names[:2], names])  # what the fault depends on

    def failing(ref):
        return random.Random(f"{salt} {[ref.axes.get(name) for name in reads]}").random() < share

    text = known_text(fold(report_of(made, spec.cases, failing)))
    assert covered(project, text, spec.cases) == {ref.name for ref in spec.cases if failing(ref)}, text
    assert not covered(project, text, spec.cases, Target(Mode.INTERPRETER, "interpreter", triton="3.6.0"))


def test_failures_fold_into_few_rules(project, made):
    refs = write_spec(project, '{op: ["+", "/", "%"], dtype_x: [ints, floats], dtype_y: [ints, floats]}').cases

    def failing(ref):
        op, x, y = ref.axes.values()
        return (op != "+" and x.is_floating_point) or y == "int8"

    assert sorted(rule.when for rule in fold(report_of(made, refs, failing))) == [
        'target == "cuda" and dtype_y == int8',
        'target == "cuda" and op in ("/", "%") and dtype_x in floats',
    ]


def test_a_timeout_becomes_a_skip_and_a_fault_of_the_spec_no_rule(specrun, project, made):
    project.write("r.json", made.text(made.case("slow", "timeout"), made.case("bad", "error")))
    result = specrun("known", "r.json")
    rule = "  - entry: slow\n    file: specs/a.yaml\n    when: target == \"cuda\"\n    reason: 'out: wrong'\n"
    assert result.out == f"specrun_known: 1\nskip:\n{rule}"
    assert "no rule can cover specs/a.yaml::bad" in result.err


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("entry: sum\n    when: dtype == int8 and target == 'hip'", None),
        ("entry: sum[int8]\n    file: ./specs/a.yaml", None),
        ("entry: arithmetic\n    file: specs/core/arith.yaml", None),
        ("entry: summ", "3:12: the rule matches nothing: no entry is called 'summ'; did you mean 'sum'?"),
        ("entry: sum\n    file: b.yaml", "4:11: the rule matches nothing: 'sum' is in specs/a.yaml, not in b.yaml"),
        (
            "entry: sum\n    when: sm > 80 and dtype == float16",
            "4:11: the rule matches nothing: no case of 'sum' meets the condition",
        ),
        ("entry: sum\n    when: dtyp == int8", "4:11: unknown name 'dtyp' in a condition; did you mean 'dtype'?"),
        ("entry: sum\n    when: dtype = int8", "4:11: 'dtype = int8' is not a condition; write '==' for '='"),
        ("entry: sum\n    whn: x", "4:5: unknown key 'whn' in xfail; did you mean 'when'?"),
    ],
)
def test_validate_holds_rules_against_the_specs(rule, message, specrun, project):
    write_spec(project, "{dtype: [ints]}")
    project.write("specs/known.yaml", f"specrun_known: 1\nxfail:\n  - {rule}\n    reason: why\n")
    expected = (1, f"specs/known.yaml:{message}\n") if message else (0, "")
    assert specrun("validate")[:2] == specrun("validate", "specs/known.yaml")[:2] == expected


def test_known_failures_are_no_spec_and_a_spec_is_never_taken_for_them(specrun, project):
    write_spec(project, "{dtype: [int8]}")
    project.write("specs/known.yaml", "# why\nspecrun_known: 2\n")
    assert specrun("list") == (0, "specs/a.yaml::sum[int8]\n", "")
    assert "2:16: this is version 2 of the format" in specrun("validate").out
    project.write("specs/known.yaml", "specrun: 1\nspecrun_known: 1\n")
    assert "unknown key 'specrun_known'" in specrun("list").err
