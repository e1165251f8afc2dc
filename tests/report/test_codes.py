"""Programs read the codes of findings, caveats and advice, so a released one must not change by accident."""

import ast
from pathlib import Path

import pytest
from projects import REPOSITORY

from specrun.report.advice import WORDS

RELEASED = Path(__file__).with_name("codes.txt")
CODE_POSITIONS = {"Advice": 0, "Weak": 0, "NotChecked": 0, "Unsupported": 1}


@pytest.fixture(scope="module")
def calls():
    trees = (ast.parse(file.read_text()) for file in sorted((REPOSITORY / "specrun").rglob("*.py")))
    return [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Call)]


def name_of(call):
    return ast.unparse(call.func).rpartition(".")[2]


def codes_in(call):
    given = [keyword.value for keyword in call.keywords if keyword.arg == "code"]
    if (position := CODE_POSITIONS.get(name_of(call))) is not None:
        given += call.args[position : position + 1]
    if name_of(call).endswith("not_checked") and len(call.args) > 1:
        given.append(call.args[0])
    return [each.value for each in given if isinstance(each, ast.Constant) and each.value]


def test_the_codes_are_the_listed_ones(calls):
    """Add a new code to the list. Take one off only if what it named can no longer happen."""
    assert {code for call in calls for code in codes_in(call)} == set(RELEASED.read_text().split())


def test_advice_without_a_text_has_words_for_each_kind_of_subject(calls):
    wordless = [call for call in calls if name_of(call) == "Advice" and len(call.args) == 1]
    assert {code for call in wordless for code in codes_in(call)} == WORDS.keys()
