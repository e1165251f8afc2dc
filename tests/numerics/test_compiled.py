"""What only the compiler does: the roundings are read from its IR, and none is left in a widened kernel."""

import json
from pathlib import Path

import pytest
from projects import Project

BF16 = ["bfloat16"]
ROUNDINGS = {
    "attention[float32-float32-float32]": {"dots": ["tf32"]},
    "float8_quantiser_that_saturates[bfloat16]": {"results": ["bfloat16", "float8"]},
    "split_k_with_16_bit_atomics[bfloat16]": {"results": BF16, "dots": BF16, "atomics": BF16},
    "total_too_narrow_for_its_length[bfloat16-wrong]": {"results": BF16, "totals": BF16},
    "cast_toward_zero[bfloat16-wrong]": {"results": BF16, "truncates": True},
    "float8_product_rounded_to_float8[float8_e4m3fn-wrong]": {
        "results": ["bfloat16", "float8"],
        "dots": ["float8"],
        "float8_widened": True,
    },
    "fault_in_the_path_of_one_dtype[bfloat16-method-right]": {"results": BF16},
}
PRODUCTS = """
    specrun: 1
    tests:
      - name: sum_of_products
        kernel: |
          @triton.jit
          def product(x, out):
              i = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
              tl.store(out + i, tl.sum(tl.load(x + i)[:, :, None] * tl.load(x + i)[None, :, :], 1))
        tensors: {x: {shape: [16, 16]}, out: {shape: [16, 16]}}
        expect: {out: x @ x}
    """


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("widened"))
    project.write("products.yaml", PRODUCTS)
    done = project.command(Path(__file__).with_name("compile_widened.py"), *ROUNDINGS, "sum_of_products")
    assert done.returncode == 0, done.stderr
    return json.loads((project.folder / "found.json").read_text())


@pytest.mark.parametrize("case", ROUNDINGS)
def test_the_roundings_are_found_and_taken_out(found, case):
    assert found[case]["real"] == ROUNDINGS[case]
    assert found[case]["wide"] == [{}, {}]


def test_a_tf32_dot_that_the_compiler_makes_unasked_is_not_granted(found):
    assert found["sum_of_products"]["real"] == {}


def test_the_lines_that_round_are_found(found):
    assert found["attention[float32-float32-float32]"]["lines"] == ["dot", "dot"]
    assert "cast" in found["cast_toward_zero[bfloat16-wrong]"]["lines"]
