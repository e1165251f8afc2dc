"""Whatever is written reads back as the same."""

import random

from specrun.spec.problems import Problems
from specrun.spec.yaml.nodes import to_data
from specrun.spec.yaml.reader import read_yaml
from specrun.spec.yaml.writer import Block, Remarked, comment, yaml_text

PIECES = [*"-?:,[]{}#&*!|>'\"%@`\\ \n\t()", "a", "0", "1,5", "null", "true", "<<", "lambda ", "---", "\u201c", "\u201d"]
PIECES += ["é", "\U0001f600", "\x07", "\xa0", "\x85", "\u2028", "\ufeff", "\r"]


def text(chance):
    return "".join(chance.choices(PIECES, k=chance.randrange(4)))


def value(chance, depth):
    kind = chance.randrange(5 if depth else 2)
    if kind < 2:
        return text(chance) if kind else chance.choice([None, True, -3, 1e-05, float("inf"), "a\n  b\n\nc\n", "a\nb"])
    if kind == 2:
        return [value(chance, depth - 1) for _ in range(chance.randrange(3))]
    items = {text(chance): value(chance, depth - 1) for _ in range(chance.randrange(3))}
    return Block(items) if kind == 3 else items


def read_back(tmp_path, written):
    (path := tmp_path / "written.yaml").write_text(written, encoding="utf-8")
    problems = Problems()
    data = to_data(read_yaml(path, problems))
    assert not problems.sorted(), written
    return data


def test_random_values(tmp_path):
    chance = random.Random(0)
    for _ in range(3000):
        document = Block(key=value(chance, 3))
        assert read_back(tmp_path, yaml_text(document)) == document, yaml_text(document)


def test_a_very_long_key(tmp_path):
    document = Block({"a" * 2000: Block(row=1), "flow": {"b" * 2000: 2}})
    assert read_back(tmp_path, yaml_text(document)) == document


def test_comments_stay_comments(tmp_path):
    document = Block({**comment("one\ntwo: 2"), "size": Remarked(3, "three\nfour: 4")})
    assert yaml_text(document) == "# one two: 2\nsize: 3  # three four: 4\n"
