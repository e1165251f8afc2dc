"""The command-line options and ini values."""

import argparse
import re

import pytest


def add(parser: pytest.Parser) -> None:
    option = parser.getgroup("specrun", "Triton kernel specs").addoption
    option(
        "--spec-target",
        default="auto",
        type=_target,
        metavar="TARGET",
        help="auto (the GPU, else the interpreter), gpu, interpreter, or compile-only such as cuda:90 or hip:gfx942",
    )
    option("--spec-where", metavar="CONDITION", help="run only the cases whose axes meet the condition")
    option("--spec-seed", type=int, default=0, metavar="N", help="other data for every case")
    option("--spec-in-process", action="store_true", help="no child process: for debuggers and coverage")
    option("--spec-shard", type=_shard, metavar="K/N", help="run the Kth of N even, stable shares of the cases")
    option("--spec-known", action="append", metavar="FILE", help="skips and xfails kept outside the specs; may repeat")
    option("--spec-json", metavar="FILE", help="write a JSON report")
    option("--spec-html", metavar="FILE", help="write a report as one HTML page")
    option("--spec-jobs", type=_count, metavar="N", help="processes busy at once (default: by cores and memory)")
    option("--spec-runners", type=_count, metavar="N", help="cases run side by side (default: by target and cores)")
    parser.addini("specrun_files", "glob patterns of the spec files to collect", type="args", default=[])
    parser.addini("specrun_templates", "folders that hold templates", type="args", default=["templates"])


def _target(text: str) -> str:
    if text != "auto":
        from specrun.pool.settings import parse_target

        try:
            parse_target(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None
    return text


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError(f"'{text}' is not K/N with K from 1 to N, such as 2/4")
    return int(match[1]), int(match[2])


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number, 1 or more")
    return int(text)
