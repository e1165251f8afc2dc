"""From JSON's data to records, with their types checked. A JSON Schema validator is a hundred times slower."""

import json
from collections.abc import Callable
from dataclasses import MISSING, fields, is_dataclass
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from specrun.report.records import Figure
from specrun.util.wording import shorten

T = TypeVar("T")
Decoder = Callable[[Any], Any]
_WORDS = {str: "text", int: "a whole number", float: "a number", bool: "true or false", list: "a list"}


class Malformed(Exception):
    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.path = ""

    def __str__(self) -> str:
        return f"{self.path.lstrip('.') or 'the report'} {self.args[0]}"


def decode(kind: type[T], data: Any) -> T:
    """Keys that `kind` lacks are passed over: a later release may have added them."""
    hashable: Any = kind
    record: T = _decoder(hashable)(data)
    return record


@cache
def _decoder(kind: Any) -> Decoder:
    if kind is Any:
        return lambda value: value
    if kind == Figure:
        return lambda value: value if value in ("inf", "-inf", "nan") else _checked(float, value)
    if isinstance(kind, UnionType):
        present = _decoder(next(each for each in get_args(kind) if each is not NoneType))
        return lambda value: None if value is None else present(value)
    if get_origin(kind) is list:
        return _list_decoder(get_args(kind)[0])
    if get_origin(kind) is dict:
        item = _decoder(get_args(kind)[1])
        return lambda value: {key: _within(key, item, each) for key, each in _checked(dict, value).items()}
    if is_dataclass(kind):
        return _record_decoder(kind)
    return (lambda value: _member(kind, value)) if issubclass(kind, Enum) else (lambda value: _checked(kind, value))


def _list_decoder(kind: Any) -> Decoder:
    item = _decoder(kind)

    def decode_list(value: Any) -> Any:
        if kind in _WORDS and set(map(type, _checked(list, value))) <= {kind}:
            return value
        return [_within(index, item, each) for index, each in enumerate(_checked(list, value))]

    return decode_list


def _record_decoder(kind: Any) -> Decoder:
    decoders = {name: _decoder(hint) for name, hint in get_type_hints(kind).items()}
    required = {each.name for each in fields(kind) if each.default is MISSING and each.default_factory is MISSING}

    def decode_record(value: Any) -> Any:
        if lacking := required - _checked(dict, value).keys():
            raise Malformed(f"lacks the key '{min(lacking)}'")
        return kind(**{key: _within(key, decoders[key], each) for key, each in value.items() if key in decoders})

    return decode_record


def _within(step: str | int, decoder: Decoder, value: Any) -> Any:
    try:
        return decoder(value)
    except Malformed as error:
        error.path = (f"[{step}]" if isinstance(step, int) else f".{step}") + error.path
        raise


def _checked(kind: type, value: Any) -> Any:
    if type(value) is not kind and not (kind is float and type(value) is int):
        raise Malformed(f"must be {_WORDS.get(kind, 'an object')}, not {shorten(json.dumps(value))}")
    return value


def _member(kind: type[Enum], value: Any) -> Enum:
    try:
        return kind(value)
    except ValueError:
        raise Malformed(f"must be one of {', '.join(map(str, kind))}, not {shorten(json.dumps(value))}") from None
