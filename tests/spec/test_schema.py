import json

import jsonschema
import pytest
import yaml

from specrun.spec.yaml.schema import load_schema
from specrun.util.resources import data_folder

FILE = json.loads((data_folder("schema") / "spec.schema.json").read_text())


def keys(schema):
    for key, value in schema.items():
        if key == "properties":
            yield from value.items()
        if isinstance(value, dict):
            yield from keys(value)


def test_the_schema_is_a_valid_one():
    assert jsonschema.Draft202012Validator(jsonschema.Draft202012Validator.META_SCHEMA).is_valid(FILE)


@pytest.mark.parametrize("definition", [None, "template"])
def test_every_key_has_a_description(definition):
    found = list(keys(load_schema("spec.schema.json", definition)))
    assert found and [key for key, schema in found if not schema.get("description")] == []


def test_entries_defaults_and_templates_take_the_same_keys():
    entry, defaults, template = (set(FILE["$defs"][name]["properties"]) for name in ("entry", "defaults", "template"))
    assert (entry ^ defaults, template ^ defaults) == ({"name"}, {"specrun", "template", "kernel"})


def test_an_editor_can_use_the_file_as_it_is():
    validator = jsonschema.Draft202012Validator(FILE)
    assert validator.is_valid(yaml.safe_load("{specrun: 1, tests: [{name: a, tolerance: {atol: 1}}]}"))
    assert not validator.is_valid(yaml.safe_load("{specrun: 1, tests: [{name: a, tolerance: {atoll: 1}}]}"))
