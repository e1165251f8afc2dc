"""On a GPU, an access that faults is named by its line, since the traced binary records it and does not make it."""

import re
from pathlib import Path

import pytest
from projects import COMPILING_TARGETS

STRAYS = {
    "load": ("x: 1 element is read out of bounds, past its end", "tl.load(x + i + (i == 5)"),
    "store_by_a_loaded_index": ("out: 1 element is written out of bounds, before its start", "tl.load(slots"),
    "copy_in_a_pipeline": ("x: 128 elements are read out of bounds, past its end", "total +="),
    "sum_of_bfloat16": ("out: 1 element is written out of bounds, past its end", "tl.atomic_add"),
    "limited_registers": ("x: 128 elements are read out of bounds, past its end", "total +="),
}
SPEC = Path(__file__).with_name("withheld.yaml").read_text()


@pytest.fixture(scope="module", params=COMPILING_TARGETS)
def result(request, shared_project):
    shared_project.write("specs/withheld.yaml", SPEC)
    return shared_project.pytest("specs", "--spec-level=thorough", target=request.param)


@pytest.mark.parametrize("name", [*STRAYS, "offset_into_another_tensor"])
def test_the_right_kernel_passes(result, name):
    assert result[f"{name}[right]"].status == "passed", result.output


@pytest.mark.parametrize("name", STRAYS)
def test_a_fault_is_given_its_tensor_and_line(result, name):
    case, (headline, source) = result[f"{name}[wrong]"], STRAYS[name]
    assert case.headline == headline, case.text
    line = int(re.search(r"at: +specs/withheld.yaml:(\d+)", case.text)[1])
    assert source in SPEC.splitlines()[line - 1]
    assert "illegal memory access" in case.text  # for an xfail that matches it


def test_a_race_behind_an_offset_into_another_tensor_is_found(result):
    assert re.search(r"^out\[63\]: program .* nothing orders them", result["offset_into_another_tensor[wrong]"].text)
