"""Files as people save and type them give the cases of a clean one."""

import codecs
import math
import re

import pytest

from specrun.spec import load_spec

CLEAN = """\
specrun: 1
tests:
  - name: größe
    dtypes: [float16]
    shapes: [[8, 16]]
    marks: [slow]
    kernel: |
      @triton.jit
      def fill(out):
          tl.store(out, 1.0)
    tensors:
      out: {values: "normal(0, 1)"}
    grid: ["triton.cdiv(8, 2)", 1]
    expect: {out: 0.001}
    tolerance: [{exact: true}]
"""


def essence(path):
    """All of the cases but the places."""
    spec = load_spec(path)
    assert not spec.problems
    return [(ref.marks, re.sub(r"Location\(.*?\)", "", repr(ref.build()))) for ref in spec.cases]


SAVED = {
    "bom": codecs.BOM_UTF8 + CLEAN.encode(),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "utf-16-without-mark": CLEAN.encode("utf-16-le"),
    "utf-32": CLEAN.encode("utf-32"),
    "no-last-line-break": CLEAN.rstrip().encode(),
}
TYPED = [
    ("specrun: 1", "%YAML 1.2\n---\n# a comment\nspecrun: 1  # the version"),
    ("[{exact: true}]", "[{exact: true}]\n...\n---\n"),
    ("specrun: 1", 'specrun: "1"'),
    ("specrun: 1", "specrun: 1.0\ndefaults:"),
    ("[float16]", "FP16"),
    ("[float16]", "[torch.float16]"),
    ("[float16]", "[tl.float16,]"),
    ("[float16]", "half"),
    ("[[8, 16]]", "[[8,16]]"),
    ("[[8, 16]]", "[(8, 16)]"),
    ("[[8, 16]]", "8x16"),
    ("[slow]", "slow"),
    ("[slow]", "\u00a0slow\u00a0"),
    ("0.001", "1e-3"),
    ("0.001", "+.001"),
    ('"normal(0, 1)"', "normal(0, 1)"),
    ('"triton.cdiv(8, 2)"', "triton.cdiv(8, 2)"),
    ("[{exact: true}]", "{exact: True}"),
    ("[{exact: true}]", "{<<: [&strict {exact: true}, {exact: false}]}"),
    ("[{exact: true}]", "{exact: true, <<: {exact: false}}"),
    ("  - name", "    name"),
]


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_however_it_was_saved(folder, content):
    assert essence(folder.write("mes données/é.yaml", content)) == essence(folder.write("clean.yaml", CLEAN))


@pytest.mark.parametrize(("clean", "typed"), TYPED)
def test_however_it_was_typed(folder, clean, typed):
    assert clean in CLEAN
    assert essence(folder.write("a.yaml", CLEAN.replace(clean, typed))) == essence(folder.write("b.yaml", CLEAN))


@pytest.mark.parametrize(
    ("written", "value"),
    [
        *[("1e-3", 0.001), ("1.", 1.0), ("-inf", -math.inf), (".inf", math.inf), ("nan", math.nan), ("-0.0", -0.0)],
        *[("010", 10), ("0o10", 8), ("0x10", 16), ("true", True), ("null", None), ("!!float 1", 1.0), ("!!str 1", "1")],
        *[("off", "off"), ("no", "no"), ("1:30", "1:30"), ("2026-01-01", "2026-01-01"), ('"1"', "1"), ("<<", "<<")],
    ],
)
def test_scalars_are_yaml_1_2(folder, written, value):
    assert repr(folder.case(f"matrix:\n  v:\n    - {written}").axes["v"]) == repr(value)


def test_keys_and_names_stay_text(folder):
    text = "specrun: 1\ntests:\n- {name: 1e3, call: abs(1), assert: result, matrix: {n: {1.10: 1, null: 2}}}"
    assert [case.name for case in load_spec(folder.write("spec.yaml", text)).cases] == ["1e3[1.10]", "1e3[null]"]


def test_anchors_and_merges_share_an_entry(folder):
    text = """
        specrun: 1
        tests:
          - &first {name: a, dtypes: &small [int8, int16], call: abs(1), assert: result}
          - {<<: *first, name: b, dtypes: {x: *small}}
        """
    cases = load_spec(folder.write("spec.yaml", text)).cases
    assert [(case.name, *case.axes) for case in cases[1:3]] == [("a[int16]", "dtype"), ("b[int8]", "dtype_x")]


def test_a_call_split_at_its_commas_is_put_together_again(folder):
    case = folder.case("tensors: {x: {values: uniform(max(1, 1, 1), high=2), shape: [min(1, 2), 3]}}")
    assert (case.tensors[0].values.text, case.tensors[0].shape.text) == (
        "uniform(max(1, 1, 1), high=2)",
        "(min(1, 2), 3)",
    )


def test_numbers_without_spaces_are_not_taken_for_decimals(folder):
    assert folder.ids("matrix: {n: [1,2,30]}\nshapes: [[1,2], [3,4]]")[::3] == ["t[1x2-1]", "t[3x4-1]"]
