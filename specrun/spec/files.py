"""Reading text files, however an editor saved them."""

import codecs
import os
import stat
from pathlib import Path

from specrun.model.location import Location, display_path
from specrun.spec import limits
from specrun.spec.problems import Invalid

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def absolute(path: Path | str) -> Path:
    """Without `..`, and with links left as the user wrote them."""
    return Path(os.path.abspath(path))


def read_bytes(path: Path, named_at: Location | None = None) -> bytes:
    """`named_at` is where a spec names the file: it gets the blame for one that cannot be read."""
    at, what = (named_at, f"'{display_path(path)}'") if named_at else (Location(str(path), 1), "the file")
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise Invalid(at, f"cannot read {what}: it is not a regular file")
        with path.open("rb") as stream:
            data = stream.read(limits.FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise Invalid(at, f"cannot read {what}: {getattr(error, 'strerror', None) or error}") from None
    if len(data) > limits.FILE_BYTES:
        raise Invalid(at, f"{what} is larger than the limit of {limits.FILE_BYTES:,} bytes; split it")
    return data


def read_text(path: Path, named_at: Location | None = None) -> str:
    data = read_bytes(path, named_at)
    encoding = _encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        lines = data[: error.start].decode(encoding, "replace").split("\n")
        at = Location(str(path), len(lines), len(lines[-1]) + 1)
        raise Invalid(at, f"byte 0x{data[error.start]:02x} is not {encoding.upper()}; save the file as UTF-8") from None
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # Without a mark, the first character is taken to be ASCII, as in the YAML standard.
    if len(data) > 1 and (data[0] == 0) != (data[1] == 0):
        return "utf-16-be" if data[0] == 0 else "utf-16-le"
    return "utf-8"
