"""Which neighbours a parameter set gets."""

import dataclasses
from typing import NamedTuple

import pytest

from specrun.model.location import Location
from specrun.model.sizes import Workload
from specrun.parametrised.choices import Neighbourhood, most_telling_first
from specrun.parametrised.parameters import assignments, changed, flattened, parse_assignment
from specrun.parametrised.runs import ListedSet
from specrun.parametrised.ties import stated_in


def listed(*sets):
    return [
        ListedSet(str(number), "f", Location("f.py", 1), flattened(each), False) for number, each in enumerate(sets)
    ]


def neighbours(*sets, blocks=(), seed="0", is_interpreted=False):
    """Of the first set, each with all its values."""
    own, *_ = sets = listed(*sets)
    found = Neighbourhood(own.values, sets, Workload(blocks=frozenset(blocks)), seed, is_interpreted).neighbours
    return [{**own.values, **each.changes} for each in found]


def test_sizes_of_one_come_first_and_one_past_a_block_soon():
    found = [(each["m"], each["n"]) for each in neighbours({"m": 4, "n": 100}, blocks=[1024])]
    assert set(found[:2]) == {(1, 100), (4, 1)}
    assert (4, 1025) in found[:6] and (1025, 100) not in found


def test_the_order_follows_the_seed():
    own = {"a": 4, "b": 6, "c": 10, "causal": True}
    assert neighbours(own) == neighbours(own) != neighbours(own, seed="1")


@pytest.mark.parametrize(
    "name, value",
    [("atol", 0.1), ("grad_tol", 0.1), ("seed", 3), ("expectedSum", 3), ("dropout_p", 0.0), ("num_warps", 4),
     ("ignore_index", -100), ("dim", 0), ("perm", [2, 0, 1]), ("activation", "relu"), ("bias", None)],
)  # fmt: skip
def test_what_is_no_input_or_has_no_neighbours_is_left_alone(name, value):
    own = flattened({name: value})
    found = neighbours({"n": 8, name: value})
    assert found and all(each.items() >= own.items() for each in found)


def test_what_the_text_of_a_test_takes_for_granted_is_kept():
    def test(n, group, slots, tokens, torch):
        return n // group, torch.randperm(slots)[:tokens]

    own = {"n": 64, "group": 16, "slots": 8, "tokens": 5}
    sets = [each._replace(stated=stated_in(test)) for each in listed(own)]
    found = [own | each.changes for each in Neighbourhood(own, sets, Workload(), "0").neighbours]
    assert all(each["n"] % each["group"] == 0 and each["tokens"] <= each["slots"] for each in found)
    assert all(any(each[name] != own[name] for each in found) for name in own)
    assert any(each["n"] % each["group"] for each in neighbours(own))


def test_a_flag_or_a_dtype_gets_only_values_that_no_set_lists():
    sets = [{"fixed": True, "causal": False, "dtype": "float32"}, {"fixed": False, "causal": False, "dtype": "float16"}]
    found = neighbours(*sets)
    assert {each["fixed"] for each in found} == {True}
    assert {each["causal"] for each in found} == {False, True}
    assert {each["dtype"] for each in found} == {"float32", "bfloat16"}
    assert {each["dtype"] for each in neighbours(*sets, is_interpreted=True)} == {"float32"}


@pytest.mark.parametrize(
    "own, holds",
    [
        ({"T": 20, "B": 3, "cu": [0, 5, 12, 20]}, lambda v: (v["T"], v["B"]) == (v["cu"][-1], len(v["cu"]) - 1)),
        ({"max_len": 9, "lens": [3, 9]}, lambda v: v["max_len"] == max(v["lens[0]"], v["lens[1]"])),
        ({"m": 4, "n": 6, "numel": 24}, lambda v: v["numel"] == v["m"] * v["n"]),
        ({"n": 50, "row_stride": 64}, lambda v: v["n"] <= v["row_stride"]),
        ({"n": 50, "n_valid": 20, "start": 3}, lambda v: v["start"] < v["n"] and v["n_valid"] <= v["n"]),
        ({"x": (4, 8), "bias": (8,)}, lambda v: (v["x[1]"] == 1) == (v["bias[0]"] == 1)),
    ],
)
def test_ties_between_parameters_are_kept(own, holds):
    found = neighbours(own)
    assert len(found) > 10
    assert [each for each in found if not holds(each)] == []


def test_a_share_stays_within_one():
    assert {each["beta"] for each in neighbours({"beta": 1.0})} == {0.75, 0.0}


def test_a_product_that_holds_by_chance_ties_nothing():
    assert {"B": 2, "H": 4, "T": 1} in neighbours({"B": 2, "H": 4, "T": 8})


def test_small_sets_without_a_one_and_with_new_values_go_first():
    sets = listed(*({"B": B, "T": T, "loss": loss} for B, T in [(1, 8), (4, 4096), (2, 8)] for loss in "ab"))
    order = [tuple(each.values.values()) for each in most_telling_first(sets)]
    assert order[0] == (2, 8, "a") and order[1][2] == "b" and order[-1][0] == 1


@dataclasses.dataclass(frozen=True)
class Config:
    heads: int
    window: tuple


class Case(NamedTuple):
    config: Config
    extra: dict


def test_a_printed_neighbour_gives_the_same_parameters_again():
    own = {"case": Case(Config(4, (8, 8)), {"a=b": 0.5, "starts": [0, 3, 9]})}
    changes = {"case.config.window[1]": 1, "case.extra.a=b": 1.0, "case.extra.starts": (0, 3, 3, 9)}
    again = changed(own, dict(map(parse_assignment, assignments(changes))))
    assert again == {"case": Case(Config(4, (8, 1)), {"a=b": 1.0, "starts": [0, 3, 3, 9]})}
    assert own["case"].config.window == (8, 8)
