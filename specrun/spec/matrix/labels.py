"""How an axis value reads in a case's id: only characters that `-k` and pytest's command line take."""

import hashlib
import re

from specrun.model.record import Record

OPERATOR_WORDS = {
    **{"**": "pow", "//": "floordiv", "<<": "shl", ">>": "shr", "==": "eq", "!=": "ne", "<=": "le", ">=": "ge"},
    **{"+": "add", "-": "sub", "*": "mul", "/": "div", "%": "mod", "@": "matmul"},
    **{"&": "and", "|": "or", "^": "xor", "~": "invert", "<": "lt", ">": "gt", "!": "not"},
}
_TOKEN = re.compile(r"\w+(?:[.-]\w+)*|(?<!\w):(?!\w)|" + "|".join(map(re.escape, OPERATOR_WORDS)))
_LONGEST = 80


def label_of(value: object) -> str:
    if isinstance(value, Record | str):
        return text_label(str(value))
    if isinstance(value, tuple):
        separator = "x" if all(isinstance(item, int) for item in value) else "_"
        return _bounded(separator.join(map(label_of, value))) or "scalar"
    return _bounded(re.sub("^-", "neg", repr(value)).replace("e+", "e"))


def text_label(text: str) -> str:
    words = ("all" if token == ":" else OPERATOR_WORDS.get(token, token) for token in _TOKEN.findall(text))
    return _bounded("_".join(words)) or (_digest(text) if text else "empty")


def _bounded(label: str) -> str:
    return label if len(label) <= _LONGEST else f"{label[: _LONGEST - 9]}_{_digest(label)}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]


def seed_of(case_name: str) -> int:
    return int.from_bytes(hashlib.sha256(case_name.encode(errors="replace")).digest()[:8]) >> 1
