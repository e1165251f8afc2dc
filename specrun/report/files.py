"""Reads and writes reports. A file that is being written is valid JSON at every moment."""

import json
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from specrun.model.timing import Duration
from specrun.report.decoding import Malformed, decode
from specrun.report.records import VERSION, CaseRecord, Report
from specrun.util.errors import CommandError
from specrun.util.files import write_whole
from specrun.util.wording import printable

JSON_MARK = '"specrun_report"'
_CASES, _END = '"cases":[', "\n]}\n"


class ReportError(CommandError):
    """Its text names the file and the cause."""

    def __init__(self, message: str) -> None:
        super().__init__(printable(message), status=2)


def to_json(value: object) -> str:
    return json.dumps(value, default=vars, allow_nan=False, separators=(",", ":"))


def report_text(report: Report) -> str:
    """One case a line, so that `grep` works and a file that was cut short can still be read."""
    head = "".join(f'"{key}":{to_json(value)},\n' for key, value in vars(report).items() if key != "cases")
    return "{" + head + _CASES + ",".join(f"\n{to_json(case)}" for case in report.cases) + _END


def read_report(path: Path, warn: Callable[[str], object] = lambda text: None) -> Report:
    try:
        data, is_torn = _parsed(path.read_bytes().decode("utf-8-sig"))
    except OSError as error:
        raise ReportError(f"{path}: cannot read the file: {error.strerror}") from None
    except json.JSONDecodeError as error:
        raise ReportError(f"{path}:{error.lineno}:{error.colno}: {_why_no_json(error)}") from None
    except (ValueError, RecursionError) as error:
        raise ReportError(f"{path}: this is not JSON: {error}") from None
    version = data.get("specrun_report") if isinstance(data, dict) else None
    if type(version) is not int or version < 1:
        raise ReportError(f"{path}: this is not a report; pytest --spec-json=FILE writes one")
    if version > VERSION:
        raise ReportError(f"{path}: this is a version {version} report, and this specrun reads {VERSION}; upgrade it")
    try:
        report = decode(Report, data)
    except Malformed as error:
        raise ReportError(f"{path}: {error}") from None
    for index, case in enumerate(report.cases):
        if case.target is not None and not 0 <= case.target < len(report.targets):
            raise ReportError(f"{path}: cases[{index}].target is {case.target}, and there is no such target")
        if not all(_is_a_time(each) for timing in case.timings for each in (timing.time, timing.baseline) if each):
            raise ReportError(f"{path}: cases[{index}].timings must hold times above 0, of one round or more")
    if is_torn:
        warn(f"{path}: the report is cut short; the cases before the cut are read")
    return report


def _is_a_time(duration: Duration) -> bool:
    seconds = (duration.median, duration.low, duration.high, *duration.rounds)
    return bool(duration.rounds) and all(0 < each < math.inf for each in seconds)


def _why_no_json(error: json.JSONDecodeError) -> str:
    text = error.doc.strip()
    if not text:
        return "the file is empty: the report is cut short, or was never written"
    is_report = text.startswith("{") and (JSON_MARK in text or JSON_MARK.startswith(text[1:].strip()))
    is_at_the_end = "\n" not in error.doc[error.pos :].strip()
    if is_report and is_at_the_end and not (text.endswith(_END.rstrip()) or error.msg == "Extra data"):
        return "the report is cut short: it ends in the middle; copy it again, or rerun"
    return f"this is not JSON: {error.msg}"


def _parsed(text: str) -> tuple[Any, bool]:
    """The data, and whether its end was torn off."""
    try:
        return json.loads(text, parse_constant=_refuse), False
    except json.JSONDecodeError as error:
        # Power failed, or the disk filled, within one write: only the last line can be torn.
        whole, _, torn = text[: error.pos].rpartition("\n")
        if f"\n{_CASES}" not in whole or '\n"complete":false,\n' not in whole or '\n{"id"' in text[error.pos :]:
            raise
        try:
            return json.loads(f"{whole}\n{torn}".rstrip(",") + _END), True
        except json.JSONDecodeError:
            return json.loads(whole.rstrip(",") + _END), True


def _refuse(word: str) -> None:
    raise ValueError(f"it holds {word}")


def check_replaceable(path: Path, mark: str, what: str, opening: str = "") -> None:
    """A forgotten file name turns the next word, perhaps a spec, into the output; only our own kind is replaced.

    `opening` is how a file of that kind begins: a script that merely mentions the mark is not one.
    """
    try:
        folder = next(each for each in Path(os.path.realpath(path)).parents if each.exists())
        if folder.is_dir() and not os.access(folder, os.W_OK):
            raise ReportError(f"cannot write {path}: its folder is read-only")
        if path.exists() and not path.is_file():
            raise ReportError(f"cannot write {path}: it is not a regular file")
        with path.open("rb") as stream:
            start = stream.read(2**16)
    except FileNotFoundError:
        return
    except OSError as error:
        raise ReportError(f"cannot write {path}: {error.strerror}") from None
    text = start.decode("utf-8-sig", "replace").strip()
    if text and not (mark in text and text.startswith(opening)):
        raise ReportError(f"{path} exists and is not {what}; remove it, or choose another name")


def replace_file(path: Path, text: str) -> None:
    """Whoever reads the file sees all of the old text or all of the new."""
    try:
        write_whole(Path(os.path.realpath(path)), text, errors="backslashreplace")
    except OSError as error:
        raise ReportError(f"cannot write {path}: {error.strerror}") from None


def append_case(path: Path, case: CaseRecord, *, is_first: bool) -> None:
    """In one write, over the closing brackets of a file that holds `report_text`."""
    try:
        with path.open("r+b", buffering=0) as stream:
            stream.seek(-len(_END), os.SEEK_END)
            data = f"{'' if is_first else ','}\n{to_json(case)}{_END}".encode()
            if stream.write(data) != len(data):
                raise ReportError(f"cannot write {path}: the disk is full")
    except OSError as error:
        raise ReportError(f"cannot write {path}: {error.strerror}") from None
