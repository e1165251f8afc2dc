"""What kind of YAML a file holds, told from its keys. It parses nothing, as a broken spec is still a spec."""

import os
import re
from pathlib import Path

from specrun.util.wording import closest

_VERSION_KEY = re.compile(r"""^\{?["']?(specrun(?:_known)?)["']? *:""", re.MULTILINE)
_KEY = r"""["']?([\w$-]+)["']? *:"""
# Keys of an entry that say what is run, and what is expected of it.
_TELLING_KEYS = frozenset(
    ("kernel", "template", "call", "tensors", "expect", "dtypes", "ops", "shapes", "tolerance", "grid", "raises")
)
_ENTRY_KEYS = _TELLING_KEYS | {"name", "matrix", "args", "setup", "assert", "layouts", "description"}
_OTHER_FORMATS = frozenset(("openapi", "swagger", "asyncapi", "apiVersion", "$schema"))


def version_keys(path: Path) -> set[str]:
    return set(_VERSION_KEY.findall(_start_of(path)))


def is_plainly_no_spec(path: Path) -> bool:
    """In doubt it is a spec, and gets a message: an empty or unreadable file too."""
    text = _start_of(path)
    lines = [line for line in text.splitlines() if line.strip() and not line.lstrip().startswith(("#", "---", "%"))]
    if not lines or re.search(r"(?im)^[^\w\n]*specrun(?! +[a-z-])", text):  # but not a command in a script
        return False
    top, everywhere = _top_keys(lines), set(re.findall(rf"(?<![\w$-]){_KEY}", "\n".join(lines)))
    if closest("specrun", top, cutoff=0.8) or ("tests" in top and everywhere & _ENTRY_KEYS):
        return False
    if top & _OTHER_FORMATS:
        return True
    of_a_spec = {key for key in top if key in ("tests", "defaults") or closest(key, ("tests", "defaults"), cutoff=0.8)}
    if top and top <= of_a_spec | _ENTRY_KEYS and top - {"name", "description"}:
        return False
    telling = everywhere & _TELLING_KEYS
    return len(telling) < (1 if of_a_spec else 2) and "@triton.jit" not in text


def _top_keys(lines: list[str]) -> set[str]:
    """Of the outermost mapping, or of the mappings in the outermost list."""
    indent = len(lines[0]) - len(lines[0].lstrip(" -{["))
    if lines[0].strip() == "{" and len(lines) > 1:
        return _top_keys(lines[1:])
    key = re.compile(rf"[ \-{{\[]{{{indent}}}{_KEY}")
    return {found[1] for line in lines if (found := key.match(line))}


def _start_of(path: Path) -> str:
    try:
        if not os.path.isfile(path):
            return ""
        with path.open("rb") as stream:
            return stream.read(2**16).replace(b"\0", b"").decode("ascii", "ignore")  # so that UTF-16 reads alike
    except OSError:
        return ""
