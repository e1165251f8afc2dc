"""Which exceptions refuse an input on purpose, and which are accidents."""

import math
import statistics

import pytest
import torch

from specrun.engine.refusals import is_refusal


def raises():
    raise ValueError("too wide")


def asserts():
    assert math.pi < 3


def explains_an_accident():
    try:
        return {}["bfloat16"]
    except KeyError as error:
        raise TypeError("no such dtype") from error


def passes_on(function):
    try:
        function()
    except Exception as error:
        raise error


def trips_while_handling_a_refusal():
    try:
        raises()
    except ValueError:
        return {}["fallback"]


def raised_by(function):
    with pytest.raises(Exception) as caught:
        function()
    return caught.value


@pytest.mark.parametrize(
    "function",
    [
        raises,
        asserts,
        explains_an_accident,
        lambda: passes_on(raises),
        lambda: torch._check(False, lambda: "too wide"),
        lambda: torch._assert(False, "too wide"),
        lambda: exec("raise ValueError"),
    ],
)
def test_a_refusal(function):
    assert is_refusal(raised_by(function))


@pytest.mark.parametrize(
    "function",
    [
        lambda: math.log2(0),
        lambda: int(math.nan),
        lambda: passes_on(lambda: [][0]),
        trips_while_handling_a_refusal,
        lambda: torch.ones(2, 3).t().view(-1),
        lambda: torch.nn.functional.dropout(torch.ones(2), p=2.0),
        lambda: statistics.mean([]),
    ],
)
def test_an_accident(function):
    assert not is_refusal(raised_by(function))
