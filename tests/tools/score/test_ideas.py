import math
from types import SimpleNamespace

from specrun.tools.score.ideas import ideas_from


def test_no_idea_has_as_many_rows_as_a_wide_block_has_columns():
    covered = SimpleNamespace(seen={}, arguments={"kernel": {"BLOCK": {32768}}}, elements=3 * 32769)
    case = SimpleNamespace(axes={"shape": (3, 32769)}, vary=(), tensors=())
    sample = SimpleNamespace(case=case, covered=covered, shown=frozenset())
    shapes = [idea.axes["shape"] for idea in ideas_from(sample, [sample]) if "shape" in idea.axes]
    assert (3, 65539) in shapes
    assert max(map(math.prod, shapes)) < 2**22
