"""A YAML parser's errors in our own words, which are the same for PyYAML's C and Python parsers."""

import re

import yaml

from specrun.model.location import Location
from specrun.spec import limits
from specrun.spec.problems import Invalid
from specrun.util.wording import shorten

_OPERATOR = re.compile(r"(?:^\s*-\s+|[\[,]\s*|:\s+)([*&|>%!@`?][*&|<>=%!]?)(?=\s*(?:[,\]}]|$|\s#))")
_KEY_AND_VALUE = re.compile(r"\s*(?:- +)*(?:(?P<key>[\w, .\[\]]+?):\s+)?(?P<value>.*?)\s*")
_QUOTED = re.compile(r""""[^"]*"|'[^']*'""")
TOO_DEEP = f"values are nested deeper than the limit of {limits.NESTING} levels"
UNQUOTED_JINJA = "YAML reads an unquoted {{ as a mapping; put the whole value in quotes"


def quote_it(text: str) -> str:
    return f'YAML gives an unquoted {text} a meaning of its own; write "{text}"'


def explain(error: yaml.MarkedYAMLError, file: str, lines: list[str]) -> Invalid:
    mark = error.problem_mark or error.context_mark
    at = _location(file, lines, mark.line, mark.column) if mark else Location(file, 1)
    opened = _location(file, lines, error.context_mark.line, error.context_mark.column) if error.context_mark else at
    line = lines[at.line - 1]
    context, problem = error.context or "", error.problem or ""
    if "\t" in line[: at.column] or line[at.column - 1 :].startswith("\t"):
        return Invalid(at._replace(column=line.index("\t") + 1), "YAML does not allow a tab here; indent with spaces")
    if found := _pasted(lines, at):
        return found
    if "nesting" in problem:  # newer versions of libyaml look ahead, and meet a limit of their own
        return Invalid(at, TOO_DEEP)
    if "quoted scalar" in context:
        return _in_quotes(problem, opened, at)
    if "simple key" in context:
        return Invalid(opened, "expected 'key: value' here; check the colon, the space after it and the indentation")
    if found := _unquoted(line, at, in_flow="flow" in context):
        return found
    if "flow" in context:
        return _in_brackets(lines, opened, at)
    if "mapping values" in problem:
        return Invalid(at, "unexpected ':'; check this line's indentation, and the colon and space on the line above")
    return Invalid(at, "YAML cannot read this line; check that it lines up with its neighbours, or quote the value")


def _location(file: str, lines: list[str], line: int, column: int) -> Location:
    return Location(file, line + 1, column + 1) if line < len(lines) else Location(file, len(lines))


def _pasted(lines: list[str], at: Location) -> Invalid | None:
    """What copying from a web page leaves behind, on this line or the one above."""
    for number in range(max(at.line - 1, 1), at.line + 1):
        if lines[number - 1].startswith("```"):
            return Invalid(Location(at.file, number), "``` is Markdown, not YAML; delete this line")
        if space := re.match(r"([^#:]*?:?)([^\S \t])", lines[number - 1][:1000]):
            message = f"U+{ord(space[2]):04X} looks like a space, but is none to YAML; type an ordinary one"
            return Invalid(Location(at.file, number, space.end()), message)
    return None


def _in_quotes(problem: str, opened: Location, at: Location) -> Invalid:
    if "escape" in problem or "hex" in problem:
        return Invalid(opened, "a backslash in double quotes starts an escape; use single quotes")
    return Invalid(opened, "this quote is never closed")


def _unquoted(line: str, at: Location, in_flow: bool) -> Invalid | None:
    """The usual cause: text on this line that needs quotes."""
    bare = _QUOTED.sub(lambda match: "_" * len(match[0]), line)
    if operator := _OPERATOR.search(bare):
        return Invalid(at._replace(column=operator.start(1) + 1), quote_it(operator[1]))
    if jinja := re.search(r"(?:^\s*-\s+|[\[,]\s*|:\s+)(\{[{%])", bare):
        return Invalid(at._replace(column=jinja.start(1) + 1), UNQUOTED_JINJA.replace("{{", jinja[1]))
    parts = _KEY_AND_VALUE.fullmatch(line[:1000])
    if not parts or in_flow or not (value := parts["value"]):
        return None
    start = at._replace(column=parts.start("value") + 1)
    if value.startswith("@") and parts["key"]:
        return Invalid(start, f"source needs a block: write '{parts['key']}: |' and indent it on the lines below")
    if at.column > start.column and (value[0] in "[{\"'*&|>" or (parts["key"] and ": " in value)):
        return Invalid(start, f"YAML cannot read {shorten(value)} as one value; put all of it in quotes")
    if at.column == start.column and value[0] in "%`-" and parts["key"]:
        return Invalid(start, f"YAML cannot read a value that starts with '{value[0]}'; put it in quotes")
    return None


def _in_brackets(lines: list[str], opened: Location, at: Location) -> Invalid:
    bracket = lines[opened.line - 1][opened.column - 1 : opened.column]
    if at.line != opened.line:
        return Invalid(opened, f"this '{bracket}' is never closed, or a comma is missing on line {at.line}")
    return Invalid(at, "inside [...] or {...}, a value with brackets, braces, a colon or quotes must be in quotes")
