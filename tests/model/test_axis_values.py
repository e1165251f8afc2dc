import copy
import pickle

import pytest

from specrun.model.dtypes import DTYPES, DType
from specrun.model.record import Record, fingerprint


@pytest.mark.parametrize(
    ("text", "name"),
    [("FP16", "float16"), ("torch.float16", "float16"), ("tl.int1", "bool"), ("tl.float8e4nv", "float8_e4m3fn")],
)
def test_a_dtype_equals_its_aliases(text, name):
    assert str(DType.parse(text)) == name
    assert DTYPES[name] == text and DTYPES["int8"] != text


def test_ordinary_words_name_a_dtype_only_where_one_must_stand():
    assert [DType.parse(text, words=False) for text in ("long", "torch.long", "np.int8")] == [None, "int64", None]
    assert DType.parse("long") == "int64"


def test_a_record_equals_its_label_and_survives_copying():
    record = Record("add", {"title": "Sum", "acc": DTYPES["int8"]})
    for same in (record, pickle.loads(pickle.dumps(record)), copy.deepcopy(record)):
        assert (same, same.title, same["title"], same.acc.bits, f"{same}") == ("add", "Sum", "Sum", 8, "add")


def test_a_missing_field_is_never_a_method_of_str():
    with pytest.raises(AttributeError, match="'add' has no field 'index'; it has ref"):
        Record("add", {"ref": 1}).index  # noqa: B018


def test_fingerprints_tell_equal_values_apart():
    values = [1, 1.0, True, (1,), (1.0,), "a", Record("a", {"k": 1}), Record("a", {"k": 2})]
    assert len(set(map(fingerprint, values))) == len(values)
