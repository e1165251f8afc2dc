"""What the commands that read reports and write files share."""

from pathlib import Path

from specrun.report.files import ReportError, check_replaceable, read_report, replace_file
from specrun.report.records import Report
from specrun.util.errors import CommandError
from specrun.util.wording import printable


def read(path: Path) -> Report:
    try:
        return read_report(path)
    except ReportError as error:
        raise CommandError(printable(str(error)), status=2) from None


def write(path: Path, text: str, mark: str, what: str) -> None:
    """Replaces only a file that holds `mark`, and so is `what`."""
    try:
        check_replaceable(path, mark, what)
        replace_file(path, text)
    except ReportError as error:
        raise CommandError(str(error), status=2) from None
