"""What the commands that read reports and write files share."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from specrun.report.files import ReportError, check_replaceable, read_report, replace_file
from specrun.report.records import Report
from specrun.util.errors import CommandError
from specrun.util.wording import printable


@contextmanager
def refusing() -> Iterator[None]:
    try:
        yield
    except ReportError as error:
        raise CommandError(printable(str(error)), status=2) from None


def read(path: Path) -> Report:
    with refusing():
        return read_report(path, warn=lambda text: print(printable(text), file=sys.stderr))


def write(path: Path, text: str, mark: str, what: str) -> None:
    """Replaces only a file that holds `mark`, and so is `what`."""
    with refusing():
        check_replaceable(path, mark, what)
        replace_file(path, text)
