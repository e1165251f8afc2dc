"""Every `--spec-` option, declared once for pytest and for the `specrun` commands."""

import argparse
import re
import shlex
from collections.abc import Callable, Iterable
from typing import Any

from specrun.model.checks import Level
from specrun.model.target import parse_target
from specrun.util.wording import did_you_mean


def _target(text: str) -> str:
    try:
        parse_target(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return text


def _level(text: str) -> str:
    if text not in list(Level):
        hint = did_you_mean(text, map(str, Level), or_list=True)
        raise argparse.ArgumentTypeError(f"unknown level '{text}'{hint}")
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


def _seconds(text: str) -> float:
    if not re.fullmatch(r"\d+(\.\d+)?", text) or not float(text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a number of seconds, more than 0")
    return float(text)


def _option(metavar: str, help: str, **more: Any) -> dict[str, Any]:
    return {"metavar": metavar, "help": help, **more}


OPTIONS = {
    "--spec-target": _option(
        "TARGET",
        "auto (the GPU, else the interpreter), gpu, interpreter, or compile-only such as cuda:90 or hip:gfx942",
        type=_target,
        default="auto",
    ),
    "--spec-level": _option("LEVEL", "basic, standard or thorough (default: the setting specrun_level)", type=_level),
    "--spec-where": _option("CONDITION", "run only the cases whose axes meet the condition"),
    "--spec-seed": _option("N", "other data for every case", type=int, default=0),
    "--spec-in-process": {"action": "store_true", "help": "no child process: for debuggers and coverage"},
    "--spec-audit": {"action": "store_true", "help": "check the memory accesses of each launch that a test makes"},
    "--spec-explore": {"action": "store_true", "help": "search around each passing test for inputs that fail"},
    "--spec-explore-time": _option(
        "SECONDS",
        "explore for so long in all, or for each candidate (default: fixed tries for each case, within 600 s)",
        type=_seconds,
    ),
    "--spec-neighbour": _option(
        "NAME=VALUE", "run the tests with this in place of a parameter, under the audit; may repeat", action="append"
    ),
    "--spec-shard": _option("K/N", "run the Kth of N even, stable shares of the cases", type=_shard),
    "--spec-known": _option("FILE", "skips and xfails kept outside the specs; may repeat", action="append"),
    "--spec-json": _option("FILE", "write a JSON report"),
    "--spec-html": _option("FILE", "write a report as one HTML page"),
    "--spec-record": _option("DIR", "write a spec there for each Triton kernel that the tests launch"),
    "--spec-jobs": _option("N", "processes busy at once (default: by cores and memory)", type=_count),
    "--spec-runners": _option("N", "cases run side by side (default: by target and cores)", type=_count),
}
# Those that can change a case's verdict, and so belong to whatever runs a case again.
DECIDING = ("--spec-target", "--spec-seed", "--spec-level")


def add_options(add: Callable[..., object], flags: Iterable[str] = OPTIONS) -> None:
    """`add` is argparse's `add_argument`, or pytest's `addoption`."""
    for flag in flags:
        add(flag, **OPTIONS[flag])


def chosen_level(options: argparse.Namespace, configured: str) -> Level:
    """`configured` is the setting `specrun_level`, or empty. Raises `ValueError` if that names no level."""
    try:
        return Level(options.spec_level or _level(configured or Level.STANDARD))
    except argparse.ArgumentTypeError as error:
        raise ValueError(f"specrun_level: {error}") from None


def is_exploring(options: argparse.Namespace) -> bool:
    """To give a time is to ask for the search."""
    return bool(getattr(options, "spec_explore", False) or getattr(options, "spec_explore_time", None))


def rerun_command(case_id: str, options: argparse.Namespace) -> str:
    values = {flag: getattr(options, flag.removeprefix("--").replace("-", "_")) for flag in DECIDING}
    given = [f"{flag}={value}" for flag, value in values.items() if value != OPTIONS[flag].get("default")]
    return shlex.join(["pytest", case_id, *given, *["--spec-explore"] * is_exploring(options)])
