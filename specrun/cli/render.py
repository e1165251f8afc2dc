"""Print one case's setup and kernel source, as Jinja rendered them."""

import argparse

from specrun.cli.lookup import find_case
from specrun.model.case import Case
from specrun.model.location import display_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="a case's id, as 'specrun list' prints it")


def run(arguments: argparse.Namespace) -> int:
    _, case = find_case(arguments.id)
    print("\n\n".join(_pieces(case.build())), end="")
    return 0


def _pieces(case: Case) -> list[str]:
    pieces = [_comment("setup", display_path(one.file)) if one.file else one.text for one in case.sources]
    if (kernel := case.kernel) and (place := display_path(kernel.file) if kernel.file else kernel.module):
        pieces.append(_comment("kernel", f"{place}:{kernel.name}"))
    if case.call:
        pieces.append(_comment("call", case.call.text))
    return [piece for piece in pieces if piece]


def _comment(key: str, text: str) -> str:
    return "".join(f"# {line}\n" for line in f"{key}: {text}".splitlines())
