"""The audit checks launches that `torch.compile` makes, and those that are captured in a CUDA graph."""

import re

import pytest
from projects import COMPILING_TARGETS


@pytest.fixture(scope="module", params=COMPILING_TARGETS)
def result(request, audit):
    return audit("graphs.py", "compiled.py", target=request.param)


@pytest.mark.parametrize(
    ("name", "headline", "file"),
    [
        ("not_warmed_up", "source: 1 element is read out of bounds", "kernels"),
        ("index_that_the_graph_computes", "slots: 1 element is written out of bounds", "graphs"),
        ("wild_store", "out: 32 elements are written out of bounds", "compiled"),
        ("later_config", "x: 1 element is read out of bounds", "compiled"),
    ],
)
def test_a_wrong_launch_fails_with_the_users_own_line(result, name, headline, file):
    case = result[f"test_{name}[wrong]"]
    assert case.headline.startswith(headline) and "fails by itself" not in case.text, case.text
    assert re.search(rf"at: +{file}.py:\d+\n", case.text), case.text


def test_the_other_tests_pass(result):
    right = [name for name in result.cases if "wrong" not in name]
    assert len(right) == 11 and result.named("passed") == right, result.output


def test_the_summary_has_one_line_for_generated_kernels_and_says_what_was_not_checked(result):
    assert re.search(r"^  the kernels that Inductor generated: \d+ launches, 1 not checked$", result.output, re.M)
    gaps = re.findall(r"^specrun: not checked in (.*)", result.output, re.M)
    assert [re.sub(r" in torch .*", "", each) for each in gaps] == [
        "take_a_slot: integer tensors as the replays of a CUDA graph fill them",
        "the kernels that Inductor generated: the whole launch: Inductor makes it in a way that specrun cannot follow",
        "fill: the whole launch: it is captured in a CUDA graph with no like launch before, and its tensors are too "
        "large to keep",
    ]
