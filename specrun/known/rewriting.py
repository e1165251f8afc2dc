"""Writes over a file of known failures without losing anything that a person put there.

A file that `specrun known -o` writes ends in a checksum. In one that was edited, or that has none, each rule is judged
by its form: it is the command's own only if the command could have written it just so.
"""

import ast
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from specrun.conditions import language
from specrun.conditions.language import ConditionError
from specrun.known.file import KEY, VERSION
from specrun.model.target import TARGET_NAMES
from specrun.util.files import is_unedited, signed

_SIGNED = "# Written by `specrun known`, which replaces it for as long as it is unedited. Checksum: "
_SCALAR = r"""(?:\w[^#\n]*|'(?:[^'\n]|'')*'|"[^"\n]*")"""
_RULE = re.compile(
    rf"  - entry: {_SCALAR}\n    file: {_SCALAR}\n(?:    when: (?P<when>{_SCALAR})\n)?"
    rf"    reason: (?P<reason>{_SCALAR})\n(?P<lenient>    strict: false\n)?"
)
_TIMEOUT = re.compile(r"timed out after [\d.e+]+ s(;.*)?")
_UNEXPECTED_PASS = re.compile(r"passed, but is expected to fail: .*")
# How the first lines of findings read. Any other reason counts as a person's.
_FINDING = re.compile(
    r"""
    [^:]+:\ (wrong|never\ written|changed|NaN|infinite|zero\ of\ the\ wrong\ sign|finite\ where\ \S+\ is\ right)(;.*)?
    | [^:]+:\ (is\ |has\ (shape|dtype)|depends\ on\ uninit|the\ (call\ returned|gradient\ is)).*
    | [^:]+:\ (at\ least\ )?\d+\ element.*
    | .*,\ above\ rms=.*
    | (\w*(Error|Exception|Failure|Resources|Exit)|assert|device\ fault|the\ process\ crashed)(:\ .*)?
    | (ir|tt\w*ir|llir|ptx|sass|amdgcn):\ .*
    | expected\ .*,\ but\ (got\ .*|nothing\ was\ raised)
    """,
    re.VERBOSE,
)
_OTHER_FINDINGS = re.compile(r" \(and \d+ with other findings\)$")


class WouldLose(Exception):
    def __init__(self, line: int, what: str) -> None:
        super().__init__(what)
        self.line = line


class _Piece(NamedTuple):
    """A rule in the command's own layout, or else one line."""

    line: int
    action: str
    text: str
    rule: re.Match[str] | None


def rewritten(old: str, new: str, messages: Collection[str], kinds: Collection[str]) -> str:
    """What to write in place of `old`. `messages` and `kinds` are those of the report's findings and targets."""
    if is_unedited(old, _SIGNED):
        return signed(new, _SIGNED)
    pieces = list(_pieces(old))
    if len({_kind(piece.rule) for piece in pieces if piece.rule} - {None}) < 2:
        kinds = ()  # the whole file may stem from a run on another target
    by_hand = [(piece, what) for piece in pieces if (what := _hand_written(piece, messages, kinds))]
    if _SIGNED in old and not by_hand:
        by_hand = [(piece, "the file was edited, and this rule") for piece in pieces]
    kept = {(piece.action, piece.text) for piece in _pieces(new)}
    for piece, what in by_hand:
        if (piece.action, piece.text) not in kept:
            raise WouldLose(piece.line, what)
    return new if by_hand else signed(new, _SIGNED)


def _pieces(text: str) -> Iterator[_Piece]:
    action, number = "", 1
    for chunk in re.split(r"(?m)^(?=[^ \n]|  [^ ])", text.rstrip("\n") + "\n"):
        rule = _RULE.match(chunk)
        if rule:
            yield _Piece(number, action, rule[0], rule)
        lines = chunk.split("\n")[:-1]
        start = rule[0].count("\n") if rule else 0
        for offset, line in enumerate(lines[start:], start):
            if line in ("skip:", "xfail:"):
                action = line.removesuffix(":")
            elif line.strip() and line != f"{KEY}: {VERSION}" and not line.startswith(_SIGNED):
                yield _Piece(number + offset, action, line, None)
        number += len(lines)


def _hand_written(piece: _Piece, messages: Collection[str], kinds: Collection[str]) -> str | None:
    """What the piece is, unless it is the command's own."""
    if piece.rule is None:
        return "this comment" if piece.text.lstrip().startswith("#") else "what was written here"
    reason = _OTHER_FINDINGS.sub("", _unquoted(piece.rule["reason"]))
    if piece.action == "skip" and not _TIMEOUT.fullmatch(reason):
        return "this skip rule"
    if not _is_folded(_unquoted(piece.rule["when"] or "")) or (kinds and _kind(piece.rule) not in kinds):
        return "this rule"
    if piece.rule["lenient"]:
        return None if _UNEXPECTED_PASS.fullmatch(reason) else "this rule"
    if piece.action == "xfail" and reason not in messages and not _FINDING.fullmatch(reason):
        return "this rule's reason"
    return None


def _unquoted(scalar: str) -> str:
    if scalar.startswith("'"):
        return scalar[1:-1].replace("''", "'")
    return scalar[1:-1] if scalar.startswith('"') else scalar


def _kind(rule: re.Match[str]) -> str | None:
    found = re.match(r'target == "(\w+)"', _unquoted(rule["when"] or ""))
    return found[1] if found else None


def _is_folded(when: str) -> bool:
    """Whether the condition names a kind of target, and then only lists values of axes."""
    try:
        tree = language.parse(when)
    except ConditionError:
        return False
    tests = tree.values if isinstance(tree, ast.BoolOp) and isinstance(tree.op, ast.And) else [tree]
    names = []
    for test in tests:
        match test:
            case ast.Compare(left=ast.Name(id=name), ops=[ast.Eq() | ast.In() | ast.Is()]):
                names.append(name)
            case _:
                return False
    return names[0] == "target" and not set(names[1:]).intersection(TARGET_NAMES)
