"""Print the JSON Schema of a spec, for an editor."""

import argparse

from specrun.util.resources import data_folder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--path", action="store_true", help="print where the schema's file is instead")


def run(arguments: argparse.Namespace) -> int:
    file = data_folder("schema") / "spec.schema.json"
    print(file if arguments.path else file.read_text(encoding="utf-8").rstrip())
    return 0
