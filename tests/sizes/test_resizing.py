"""A case at other sizes, and a case written as an entry, are what the loader makes of the same YAML."""

import dataclasses
import re

import pytest
from projects import REPOSITORY

from specrun.search.entries import Entries
from specrun.search.neighbours import Neighbour
from specrun.spec import load_spec

SPEC = """
specrun: 1
defaults: {{dtypes: [float16], vary: {{N: [1, 9]}}}}
tests:
  - name: sum
    {axes}
    kernel: |
      @triton.jit
      def fill(out, N):
          tl.store(out, {{{{ N }}}})
    tensors: {{out: {{shape: []}}}}
    expect: {{out: N}}
"""


def loaded(project, axes):
    spec = load_spec(project.write("spec.yaml", SPEC.format(axes=axes)))
    assert not spec.problems, spec.problems
    return spec


def without_places(case):
    return re.sub(r"Location\(.*?\)", "", repr(dataclasses.replace(case, vary=())))


@pytest.mark.parametrize(
    ("axes", "listing"),
    [
        ("matrix: {N: [3, 4]}", "matrix: {N: [7]}"),
        ("matrix: {N: {small: 3}}", "matrix: {N: [7]}"),
        ("matrix: {'M, N': {small: [2, 3]}}", "matrix: {'M, N': [[2, 7]]}"),
        ("vary: {N: [1, 9]}", "matrix: {N: [7]}"),
    ],
)
def test_a_resized_case_is_the_one_that_its_listing_gives(project, axes, listing):
    resized = loaded(project, axes).cases[0].resize({"N": 7})
    assert resized.listing == listing and "tl.store(out, 7)" in resized.case.sources[0].text
    assert without_places(resized.case) == without_places(loaded(project, listing).cases[0].build())


def test_vary_adds_nothing_to_an_id(project):
    assert [case.name for case in loaded(project, "matrix: {N: [3]}").cases] == ["sum[float16-3]"]
    [unlisted] = loaded(project, "vary: {N: {range: [1, 500], when: N % 50 == 0}}").cases
    assert (unlisted.name, unlisted.axes["N"]) == ("sum[float16]", 100)


def written_again(project, spec, ref):
    """The case of the entry's text, read from a file that has the same defaults."""
    written = Entries(ref).alone(ref.entry, Neighbour())
    head = spec.path.read_text().partition("\ntests:")[0]
    [again] = load_spec(project.write("again.yaml", f"{head}\ntests:\n{written.text}")).cases
    assert not again.varies
    return again.build()


@pytest.mark.parametrize(
    "axes",
    [
        "matrix: {N: {small: 3}, op: ['**'], text: ['1e3'], flag: [true], nothing: [null], scale: [1.0e-05]}",
        "matrix: [{N: 3, op: {'a b': {code: -v, sizes: [1, 2]}}}]",
        "matrix: {'N, dtype_x': {both: [3, int8]}}",
        "matrix: {N: 3}\n    dtypes: {out: ints}",
    ],
)
def test_an_entry_of_one_case_reads_back_as_that_case(project, axes):
    spec = loaded(project, axes)
    again = written_again(project, spec, spec.cases[-1])
    assert without_places(again) == without_places(spec.cases[-1].build())


def test_an_axis_that_only_vary_gives_is_listed_in_its_place(project):
    spec = loaded(project, "vary: {N: [1, 9]}")
    assert written_again(project, spec, spec.cases[0]).name == "sum[float16-9]"


def test_a_condition_may_name_an_axis_of_another_matrix(project):
    spec = loaded(project, "matrix: [{N: 3}, {N: 4, b: 1}]\n    skip: {when: N == 4 and b == 1, reason: odd}")
    assert written_again(project, spec, spec.cases[0]).axes["N"] == 3


def test_built_in_entries_can_be_written_as_one_case():
    spec = load_spec(sorted(REPOSITORY.glob("specs/*/*.yaml"))[0])
    for ref in {ref.entry: ref for ref in spec.cases}.values():
        assert Entries(ref).alone(ref.entry, Neighbour()).case.sources == ref.build().sources
