"""An axis value that is a mapping."""

from collections.abc import Mapping
from typing import Any, Self


class Record(str):
    """Equals its label, and gives its fields as attributes (`op.ref`), even those named like a method of `str`."""

    _fields: Mapping[str, object]

    def __new__(cls, label: str, fields: Mapping[str, object]) -> Self:
        record = super().__new__(cls, label)
        record._fields = fields
        return record

    def __getattribute__(self, name: str) -> Any:
        if name.startswith("_"):
            return super().__getattribute__(name)
        if name in self._fields:
            return self._fields[name]
        raise AttributeError(f"'{self}' has no field '{name}'; it has {', '.join(self._fields) or 'none'}")

    def __getitem__(self, key: Any) -> Any:
        return self._fields[key] if isinstance(key, str) else super().__getitem__(key)

    def __reduce__(self) -> tuple[Any, ...]:
        return Record, (str(self), self._fields)


def fields_of(record: Record) -> Mapping[str, object]:
    return record._fields


def fingerprint(value: object) -> str:
    """Equal only for axis values that behave alike: unlike `==`, it sees a record's fields and tells 1 from 1.0."""
    if isinstance(value, Record):
        return f"{value!r}{{{fingerprint(tuple(fields_of(value).items()))}}}"
    return f"({','.join(map(fingerprint, value))})" if isinstance(value, tuple) else repr(value)
