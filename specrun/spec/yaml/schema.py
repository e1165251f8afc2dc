"""Checking nodes against a JSON Schema, with messages for people."""

import json
from collections.abc import Iterable, Iterator
from functools import cache, reduce
from operator import getitem
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators

from specrun.model.location import Location
from specrun.spec.problems import Problems
from specrun.spec.yaml.nodes import List, Map, Node, Scalar, to_data
from specrun.util.resources import data_folder
from specrun.util.wording import did_you_mean, shorten

_TYPES = {
    "object": "a mapping",
    "array": "a list",
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
}
_BOUNDS = {"minimum": "at least", "maximum": "at most", "exclusiveMinimum": "more than"}
# jsonschema would take 128.0 for an integer.
_Validator = validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator,
    type_checker=Draft202012Validator.TYPE_CHECKER.redefine("integer", lambda _, value: type(value) is int),
)


@cache
def load_schema(file_name: str, definition: str | None = None) -> dict[str, Any]:
    """A schema of the `schema` folder, or one of its `$defs`, with references resolved: that checks faster."""
    schema = json.loads((data_folder("schema") / file_name).read_text(encoding="utf-8"))
    definitions = schema.pop("$defs", {})
    schema.pop("$schema", None)
    resolved: dict[str, Any] = _resolve(definitions[definition] if definition else schema, definitions)
    return resolved


def _resolve(part: Any, definitions: dict[str, Any]) -> Any:
    if isinstance(part, list):
        return [_resolve(item, definitions) for item in part]
    if not isinstance(part, dict):
        return part
    path = part.get("$ref", "").split("/")[2:]
    named = _resolve(reduce(getitem, path, definitions), definitions) if path else {}
    return named | {key: _resolve(value, definitions) for key, value in part.items() if key != "$ref"}


def check_schema(document: Node, schema: dict[str, Any], problems: Problems) -> None:
    """Report each departure from the schema, and mark its node `flawed`.

    A `title` in the schema says what a value must be, where its type, pattern or size is wrong.
    """
    departures = []
    for error in _Validator(schema).iter_errors(to_data(document)):
        node = _descend(document, error.absolute_path)
        if not node.flawed:
            departures.append(node)
            for at, message in _explain(error, node):
                problems.add(at, message)
    for node in departures:  # only now, as one node may break several rules
        node.flawed = True


def _descend(node: Any, path: Iterable[str | int]) -> Node:
    for step in path:
        node = node.items[step]
    assert isinstance(node, Scalar | List | Map)
    return node


def _explain(error: ValidationError, node: Node) -> Iterator[tuple[Location, str]]:
    schema: Any = error.schema
    rule, bound = str(error.validator), schema.get(error.validator)
    keys = [shorten(step) for step in error.absolute_path if isinstance(step, str)]
    key = keys[-1] if keys else "the file"
    place = {"tests": "an entry", "the file": "the file"}.get(
        key, f"tensor '{key}'" if "tensors" in keys[-2:-1] else key
    )
    subject = f"an item of '{key}'" if error.absolute_path and isinstance(error.absolute_path[-1], int) else f"'{key}'"
    if isinstance(node, Map) and rule in ("additionalProperties", "required"):
        yield from _key_problems(rule, schema, node, place)
    elif rule == "enum":
        choices = [choice for choice in bound if isinstance(choice, str)]
        word = node.text if isinstance(node, Scalar) else _describe(node)
        yield node.at, f"unknown {key} '{shorten(word)}'{did_you_mean(word, choices, or_list=True)}"
    elif rule in _BOUNDS:
        yield node.at, f"{subject} must be {_BOUNDS[rule]} {bound}, not {_describe(node)}"
    elif rule in ("minItems", "minLength", "minProperties") and bound == 1:
        yield node.at, f"{subject} is empty"
    elif rule == "type" or "title" in schema:
        expected = schema.get("title") or " or ".join(_TYPES[name] for name in _listed(bound) if name in _TYPES)
        yield node.at, f"{subject if keys else key} must be {expected}, not {_describe(node)}{_hint(node, schema)}"
    else:
        yield node.at, f"{subject} is not valid: {shorten(error.message, 200)}"


def _key_problems(rule: str, schema: dict[str, Any], node: Map, place: str) -> Iterator[tuple[Location, str]]:
    known = list(schema.get("properties", ()))
    unknown = [key for key in node.items if key not in known]
    if rule == "additionalProperties":
        for key in unknown:
            hint = did_you_mean(key, known, or_list=len(known) < 10)
            if any(character.isspace() and character != " " for character in key):
                hint = "; it holds a space that is not an ordinary one"
            yield node.key_at[key], f"unknown key '{shorten(key)}' in {place}{hint}"
        return
    for key in schema["required"]:
        # A misspelt key is one mistake, and has its message.
        if key not in node.items and not any(did_you_mean(other, [key]) for other in unknown):
            yield node.at, f"{place} lacks the key '{key}'"


def _listed(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value


def _describe(node: Node) -> str:
    if not isinstance(node, Scalar):
        return "a mapping" if isinstance(node, Map) else "a list"
    if isinstance(node.value, str):
        return f"'{shorten(node.text)}'"
    return shorten(node.text) or "empty"


def _hint(node: Node, schema: dict[str, Any]) -> str:
    types = _listed(schema.get("type", []))
    if isinstance(node, Map) and "string" in types:
        return "; text with ': ' or braces needs quotes"
    if (
        isinstance(node, Scalar)
        and node.style
        and "string" not in types
        and {"number", "integer", "boolean"} & {*types}
    ):
        return "; leave out the quotes"
    return ""
