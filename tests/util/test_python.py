import pytest

from specrun.util.python import free_names, module_names


@pytest.mark.parametrize(
    ("expression", "names"),
    [
        ("x.sum(dim=n) + len(y)", {"x", "n", "len", "y"}),
        ("lambda meta, k=d: meta['B'] * n", {"d", "n"}),
        ("[i * k for i in xs if (last := i)] + [last]", {"k", "xs"}),
        ("[x for x in x]", {"x"}),
        ("f'{a}'", {"a"}),
    ],
)
def test_free_names(expression, names):
    assert free_names(expression) == names


def test_module_names():
    source = "import a.b\ndef top(p):\n    global late\n    late = local = p + outside\n    return local"
    assert module_names(source) == ({"outside"}, {"a", "top", "late"})
