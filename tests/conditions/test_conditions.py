import pytest

from specrun.conditions.language import ConditionError, check, holds, names_in
from specrun.model.dtypes import DTYPES
from specrun.model.record import Record
from specrun.model.target import Mode, Target

AXES = {"dtype": DTYPES["int8"], "op": Record("add", {"arity": 2}), "shape": (8, 129), "n": 3, "other": None}
NAMES = {**Target(Mode.GPU, "cuda", "sm_90", triton="3.6.0").names, **AXES}


@pytest.mark.parametrize(
    "text",
    [
        *("dtype == int8", "dtype == 'int8'", "'I8' == dtype", "dtype == torch.int8", "dtype == tl.int8"),
        *("dtype in ints", "dtype in ints + uints", "dtype in [floats, ints]", "dtype in {'i8'}", "dtype not in uint8"),
        *("dtype.bits == 8 and not dtype.is_floating_point", "op == 'add' and op.arity == 2", "op.startswith('a')"),
        *(
            "shape == [8, 129]",
            "shape[-1] % 2 == 1",
            "shape[:1] == (8,)",
            "len(shape) == 2 < max(shape)",
            "other is None",
        ),
        *("1 < n <= 2 ** 2", "n & (n - 1)", "(n if n > 5 else -n) == -3", "n == 3\nor n == 4"),
        *("target == 'cuda' and sm >= 90 and arch.startswith('sm_')", "(3, 6) <= triton_version < (3, 7)"),
    ],
)
def test_conditions_that_hold(text):
    check(text, AXES)
    assert holds(text, NAMES) and not holds(f"not ({text})", NAMES)


def test_evaluation_stops_early_as_in_python():
    assert not holds("n == 0 and absent", NAMES)


def test_an_axis_hides_a_predefined_name():
    check("target == 'mine' and i8", ["target", "i8"])
    assert holds("i8 == 1", {"i8": 1})


def test_names_in():
    assert names_in("len(shape) > op.arity and dtype in (torch.int8, float16)") == {"shape", "op", "dtype", "float16"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the condition is empty"),
        ("shpae == 1", "unknown name 'shpae' in a condition; did you mean 'shape'?"),
        ("op == plus", "unknown name 'plus' in a condition; it is no axis, and text needs quotes"),
        (
            "n == 1) or (n == 3",
            "'n == 1) or (n == 3' is not a condition; write Python such as dtype == float16 and op != '+'",
        ),
        ("(n := 1)", "a condition cannot hold '(n := 1)'"),
        ("op._fields", "a condition cannot hold 'op._fields'"),
        ("max(shape, key=abs)", "a condition cannot hold 'key=abs'"),
        ("'x' * 10 ** 12", "cannot evaluate ''x' * 10 ** 12': only + works on text and lists"),
        ("1 << 10 ** 12", "cannot evaluate '1 << 10 ** 12': a number has more than 4096 bits"),
        ("shape[2]", "cannot evaluate 'shape[2]': tuple index out of range"),
    ],
)
def test_errors(text, message):
    with pytest.raises(ConditionError) as caught:
        holds(text, NAMES)
    assert str(caught.value) == message
