"""Commas that YAML takes for separators when the writer meant something else."""

import re
from itertools import pairwise

from specrun.spec.yaml.nodes import Node, Scalar
from specrun.util.wording import GROUPED_NUMBER

KeyAndValue = tuple[Node, Node]
_DECIMAL_COMMA = re.compile(r"[-+]?[0-9]+,[0-9]+([eE][-+]?[0-9]+)?")


def _plain(node: Node) -> Scalar | None:
    return node if isinstance(node, Scalar) and not node.style else None


def _open_parentheses(scalar: Scalar) -> int:
    return scalar.text.count("(") - scalar.text.count(")")


def _joined(pieces: list[Scalar]) -> Scalar:
    text = ", ".join(piece.text for piece in pieces)
    return Scalar(pieces[0].at, text, text)


def _call_pieces(first: Node, followers: list[Scalar | None], start: int) -> list[Scalar]:
    """`first` and the followers from `start` up to the one that closes its parentheses; empty if none does."""
    head = _plain(first)
    if head is None or (depth := _open_parentheses(head)) <= 0:
        return []
    pieces = [head]
    for follower in followers[start : start + 64]:
        if follower is None:
            break
        pieces.append(follower)
        depth += _open_parentheses(follower)
        if depth <= 0:
            return pieces
    return []


def rejoin_items(items: list[Node]) -> list[Node]:
    """Mend `[f(a, b)]`, which YAML reads as `f(a` and `b)`."""
    followers = [_plain(item) for item in items]
    mended, index = [], 0
    while index < len(items):
        pieces = _call_pieces(items[index], followers, index + 1)
        mended.append(_joined(pieces) if pieces else items[index])
        index += len(pieces) or 1
    return mended


def rejoin_pairs(pairs: list[KeyAndValue]) -> list[KeyAndValue]:
    """Mend `{values: f(a, b)}`, in which YAML reads `b)` as a key without a value."""
    followers = [_plain(key) if isinstance(value, Scalar) and value.is_blank else None for key, value in pairs]
    mended, index = [], 0
    while index < len(pairs):
        key, value = pairs[index]
        pieces = _call_pieces(value, followers, index + 1)
        mended.append((key, _joined(pieces) if pieces else value))
        groups = _groups(value, followers[index + 1 : index + 8])
        if len(groups) > 2:  # of `{n: 1,000,000}`, one stray key is made, for one message
            rest = ",".join(group.text for group in groups[1:])
            mended.append((Scalar(groups[1].at, rest, rest), pairs[index + 1][1]))
            pieces = groups
        index += len(pieces) or 1
    return mended


def _touch(first: Scalar, second: Scalar) -> bool:
    """Nothing but a comma lies between them."""
    return second.at == first.at._replace(column=first.at.column + len(first.text) + 1)


def _groups(first: Node, followers: list[Scalar | None]) -> list[Scalar]:
    """The pieces of a number such as 1,000,000 that starts with `first`; empty if none does."""
    head = _plain(first)
    groups = [head] if head else []
    for follower in followers if head else ():
        if not (follower and _touch(groups[-1], follower) and re.fullmatch(r"[0-9]{3}", follower.text)):
            break
        groups.append(follower)
    return groups if _is_grouped(",".join(group.text for group in groups)) else []


def _is_grouped(text: str) -> bool:
    """`1,128,256` is not: Python reads it as three numbers."""
    return bool(GROUPED_NUMBER.fullmatch(text)) and (text.count(",") == 1 or ",0" in text)


def decimal_comma(text: str) -> str | None:
    if _is_grouped(text):
        return f"'{text}' is not a number; write {text.replace(',', '')}, without commas"
    if not _DECIMAL_COMMA.fullmatch(text):
        return None
    return f"'{text}' is not a number; write {text.replace(',', '.')} for a decimal, or a space after the comma"


def split_number(left: Node, right: Node) -> str | None:
    """The text of `0,5`, if that is what the two neighbours were written as."""
    first, second = _plain(left), _plain(right)
    if not first or not second or not _touch(first, second):
        return None
    text = f"{first.text},{second.text}"
    return text if decimal_comma(text) else None


def decimal_comma_in_list(items: list[Node]) -> tuple[Node, str] | None:
    """`[0,01]` and `[0,5, 1,5]` hold decimals; `[1,2,3]` and `[8,16]` do not."""
    numbers = [split_number(left, right) for left, right in pairwise(items)]
    only_pairs = not any(first and second for first, second in pairwise(numbers))
    on_one_line = len({item.at.line for item in items}) == 1
    for index, (item, number) in enumerate(zip(items, numbers, strict=False)):
        groups = _groups(item, [_plain(each) for each in items[index + 1 : index + 8]]) if number else []
        if len(groups) > 2:
            return item, decimal_comma(",".join(group.text for group in groups)) or ""
        if number and (re.search(r",0[0-9]", number) or (only_pairs and on_one_line and len(items) > 2)):
            return item, decimal_comma(number) or ""
    return None
