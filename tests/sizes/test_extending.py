"""The YAML of an advice, pasted into its entry, gives the old cases and the new one."""

import textwrap

import pytest

from specrun.search.entries import Entries
from specrun.spec import load_spec
from specrun.spec.yaml.writer import Block, yaml_text


def spec_text(defaults, own):
    lines = [
        "specrun: 1",
        f"defaults: {{{defaults}}}",
        "tests:",
        "  - name: e",
        "    call: '1'",
        "    expect: {result: 1}",
    ]
    return "\n".join(lines) + "\n" + textwrap.indent(own, "    ")


@pytest.mark.parametrize(
    ("defaults", "own", "axes", "new"),
    [
        ("", "matrix: {M: 1, N: [8, 9]}", {"M": 3}, ["e[3-8]"]),
        ("", "matrix: [{M: 1, F: false}, {M: 2, F: false}]", {"F": True}, ["e[1-True]"]),
        ("matrix: {M: 1, N: 2}", "matrix: {N: 8}", {"M": 3}, ["e[3-8]"]),
        ("matrix: [{M: 1}, {M: 2}]", "", {"M": 3}, ["e[3]"]),
        ("", 'matrix: {"M, N": [[1, 8]], op: ["+"]}', {"N": 17}, ["e[add-1-17]"]),
        ("dtypes: [float16, float32]", "shapes: [[1, 8]]", {"shape": (3, 17)}, ["e[float16-3x17]", "e[float32-3x17]"]),
        ("shapes: [[1, 8]]", "", {"shape": (3, 17)}, ["e[3x17]"]),
        ("", "matrix: {M: 1}", {"layout_x": "padded"}, ["e[padded-1]"]),
    ],
)
def test_pasted_keys_add_just_the_new_case(tmp_path, defaults, own, axes, new):
    path = tmp_path / "e.yaml"
    path.write_text(spec_text(defaults, own))
    old = load_spec(path).cases
    entries = Entries(old[0])
    keys = entries.extended({}, axes)
    tried = entries.cases(keys)
    path.write_text(spec_text(defaults, yaml_text(Block(keys))))
    pasted = load_spec(path)
    assert sorted(ref.name for ref in pasted.cases) == sorted([ref.name for ref in old] + new), pasted.problems
    assert {ref.name: ref.build().seed for ref in pasted.cases} == {
        name: ref.build().seed for name, ref in tried.items()
    }
