import pytest

from specrun.model.dtypes import DType
from specrun.model.record import Record

KERNEL = "@triton.jit\ndef k():\n    pass\n"


def test_ids_have_a_fixed_order_of_axes(folder):
    entry = "matrix: {z: 1, layout: far, a: 2}\nshapes: [[8, 1000]]\ndtypes: {y: int16, x: int8}\nops: '&'"
    assert folder.ids(entry) == ["t[and-int16-int8-8x1000-far-1-2]"]


def test_an_entry_without_axes_has_no_brackets(folder):
    assert folder.ids("") == ["t"]


def test_operators_become_words(folder):
    symbols = "+ - * / // % & | ^ ~ << >> == != < > <= >= **"
    words = "add sub mul div floordiv mod and or xor invert shl shr eq ne lt gt le ge pow"
    assert folder.ids(f"ops: {symbols.split()}") == [f"t[{word}]" for word in words.split()]


@pytest.mark.parametrize(
    ("value", "label"),
    [
        *[("-1", "neg1"), ("-inf", "neginf"), ("1e-3", "0.001"), ("1e30", "1e30"), ("true", "True"), ("[]", "scalar")],
        *[("'[None, :]'", "None_all"), ("'a::b'", "a_b"), ("'f(x, k=1)'", "f_x_k_1"), ("round-down", "round-down")],
        *[("''", "empty"), ("[a, fp16]", "a_float16"), ("{m: 1, kind: x}", "1_x"), ("tl.exp", "tl.exp")],
    ],
)
def test_labels(folder, value, label):
    assert folder.ids(f"matrix: {{v: [{value}]}}") == [f"t[{label}]"]


def test_long_labels_are_cut_and_stay_apart(folder):
    first, second = folder.ids(f"ops: [{'x' * 200}a, {'x' * 200}b]")
    assert first != second and len(first) == len("t[]") + 80


def test_groups_expand_and_dtype_names_become_dtypes(folder):
    values = [case.axes["acc"] for case in folder.cases("matrix: {acc: [floats, BF16, int, none]}")]
    assert values == ["float16", "float32", "float64", "bfloat16", "int", "none"]
    assert [isinstance(value, DType) for value in values] == [True] * 4 + [False] * 2


def test_lone_sizes_are_one_dimensional_shapes(folder):
    assert [case.axes["shape"] for case in folder.cases("shapes: [128, 256, [], [0, 2]]")] == [
        (128,),
        (256,),
        (),
        (0, 2),
    ]


def test_names_that_vary_together(folder):
    assert folder.ids("matrix:\n  M, N: [[1, 2], [3, 4]]") == ["t[1-2]", "t[3-4]"]
    assert folder.ids("matrix:\n  M, N: [1, 2]") == ["t[1-2]"]
    assert folder.ids("matrix:\n  M, N: {wide: [1, 9]}\n  k: 5") == ["t[wide-5]"]
    assert folder.ids("dtypes:\n  x, y: [[float8s, bool]]") == ["t[float8_e4m3fn-bool]", "t[float8_e5m2-bool]"]


def test_a_labelled_mapping_is_a_record(folder):
    case = folder.case("ops: {plus: {ref: a + b, acc: fp32, takes: [floats]}}\nmatrix: {n: {big: 9}}")
    op = case.axes["op"]
    assert (case.name, case.axes["n"]) == ("t[plus-big]", 9)
    assert isinstance(op, Record) and (op, op.ref, op.acc.bits, len(op.takes)) == ("plus", "a + b", 32, 3)


def test_a_list_of_matrices_is_their_union(folder):
    entry = "dtypes: int8\nmatrix: [{n: [1, 2]}, {n: [2, 3]}, {n: 1, m: 7}]"
    assert folder.ids(entry) == ["t[int8-1]", "t[int8-2]", "t[int8-3]", "t[int8-1-7]"]


def test_exclude(folder):
    entry = "dtypes: [int8, floats]\nmatrix: {n: [1, 2]}\nexclude: [dtype.bits > 16, dtype == 'fp16' and n == 2]"
    assert folder.ids(entry) == ["t[int8-1]", "t[int8-2]", "t[float16-1]"]


def test_an_excluded_case_is_not_rendered(folder):
    case = folder.case("matrix: {n: [0, 2]}\nexclude: n == 0\ncall: abs({{ 4 // n }})")
    assert case.call.text == "abs(2)"


def test_equal_values_of_different_types_render_apart(folder):
    cases = folder.cases("matrix: {v: [1, 1.0, true, 0.0, -0.0]}\ncall: abs({{ v }})")
    assert [case.call.text for case in cases] == ["abs(1)", "abs(1.0)", "abs(True)", "abs(0.0)", "abs(-0.0)"]


@pytest.mark.parametrize(
    ("defaults", "entry", "ids"),
    [
        ("matrix: {a: 1, b: 2}", "matrix: {b: 3}", ["t[1-3]"]),
        ("ops: {a: 1, b: 2}", "ops: {c: 3}", ["t[c]"]),
        ("dtypes: [ints]", "matrix: {dtype: bool}", ["t[bool]"]),
        ("dtypes: {x: int8, y: int16}", "dtypes: {y: bool}", ["t[int8-bool]"]),
        ("dtypes: {x: int8}", "dtypes: [bool]", ["t[bool]"]),
        ("dtypes: [ints]", "dtypes: null", ["t"]),
        ("matrix: {a: 1}\ndtypes: bool", "matrix: [{b: 2}]", ["t[bool-2]"]),
        ("matrix:\n  M, N: [[1, 5], [2, 5]]", "matrix: {M: 9}", ["t[5-9]"]),
    ],
)
def test_an_entry_over_the_defaults(folder, defaults, entry, ids):
    assert folder.ids(entry, defaults) == ids


def test_a_templates_single_values_stay_out_of_id_and_seed(folder):
    folder.write("k.py.j2", KERNEL)
    before = folder.cases("template: k\nmatrix: [{n: 1}, {n: 2, block: 8}]")
    folder.write("k.yaml", "matrix: {block: 64, place: loop}")
    after = folder.cases("template: k\nmatrix: [{n: 1}, {n: 2, block: 8}]")
    assert [(case.name, case.seed) for case in after] == [(case.name, case.seed) for case in before]
    assert [(case.axes["block"], case.unread_axes) for case in after] == [(64, ("n",)), (8, ("n", "block"))]


def test_a_templates_other_axes_multiply(folder):
    folder.write("k.py.j2", KERNEL)
    folder.write("k.yaml", "matrix: {block: [1, 2]}\ndtypes: {x: float32}")
    assert folder.ids("template: k\nmatrix: {n: 7}") == ["t[7-1]", "t[7-2]"]
    assert folder.case("template: k\ndtypes: int8\nmatrix: {block: 1}").axes == {"dtype": "int8", "block": 1}


def test_the_seed_is_the_same_anywhere_and_in_any_company(folder):
    assert folder.case("dtypes: int8").seed == folder.cases("dtypes: [bool, i8]")[1].seed == 539883201160024671


def test_unread_axes(folder):
    case = folder.case("""
        matrix: {rendered: 1, evaluated: 1, tested: 1, excluded: 1, idle: 1, dtype: int8, dtype_x: bool, shape: 1}
        exclude: excluded == 2
        tensors: {x: {}}
        call: abs({{ rendered }} + evaluated)
        skip: {when: tested == 2, reason: no}
        """)
    assert case.unread_axes == ("dtype", "excluded", "idle")
