"""A layout that is given as strides."""

import itertools

import pytest

from specrun.tensors.strides import are_nested, with_strides


def test_nested_strides_give_each_element_a_place_of_its_own():
    for strides in itertools.product(range(1, 9), repeat=3):
        offsets = {sum(map(int.__mul__, index, strides)) for index in itertools.product(range(2), range(1), range(3))}
        assert len(offsets) == 6 or not are_nested((2, 1, 3), strides), strides


@pytest.mark.parametrize("strides", [(20, 1), (1, 3), (0, 1), (0, 0), (14, 2)])
def test_slices_transposes_and_expansions_are_taken(strides):
    assert with_strides((3, 7), strides).strides == strides


@pytest.mark.parametrize(
    ("strides", "message"),
    [
        ((1,), "the shape [3, 7] needs 2 strides, each 0 or more; got [1]"),
        ((-7, 1), "the shape [3, 7] needs 2 strides, each 0 or more; got [-7, 1]"),
        ((6, 1), "with the strides [6, 1], the rows of a tensor of shape [3, 7] overlap"),
    ],
)
def test_mistakes(strides, message):
    with pytest.raises(ValueError) as caught:
        with_strides((3, 7), strides)
    assert str(caught.value) == message
