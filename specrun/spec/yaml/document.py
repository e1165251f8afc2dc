"""A spec file as a whole: its version, then its schema."""

from pathlib import Path

from specrun.model.location import Location
from specrun.spec.problems import Invalid, Problems
from specrun.spec.yaml.nodes import Map, Scalar
from specrun.spec.yaml.reader import read_yaml
from specrun.spec.yaml.schema import check_schema, load_schema
from specrun.util.wording import closest, shorten

VERSION = 1


def read_document(path: Path, problems: Problems) -> Map:
    document = read_yaml(path, problems)
    if document is None:
        raise Invalid(Location(str(path), 1), "the file is empty; a spec holds 'specrun: 1' and 'tests'")
    if not isinstance(document, Map):
        raise Invalid(document.at, "a spec is a mapping that holds 'specrun: 1' and 'tests'")
    check_version(document)
    check_schema(document, load_schema("spec.schema.json"), problems)
    return document


def check_version(document: Map) -> None:
    """Before any other key: those of another version would all be reported as unknown."""
    version = document.items.get("specrun")
    if version is None:
        if misspelt := closest("specrun", document.items):
            raise Invalid(document.key_at[misspelt], f"unknown key '{shorten(misspelt)}'; did you mean 'specrun'?")
        raise Invalid(document.at, "the file lacks its version; add 'specrun: 1' at the top")
    text = version.text if isinstance(version, Scalar) else ""
    if text in (f"{VERSION}", f"{VERSION}.0") and isinstance(version, Scalar):
        version.value = VERSION
    elif text.replace(".", "", 1).isdecimal() and float(text) > VERSION:
        message = f"this is version {shorten(text)} of the format, and this specrun reads version 1; upgrade specrun"
        raise Invalid(version.at, message)
    else:
        raise Invalid(version.at, "the version of the format must be 1; write 'specrun: 1'")
