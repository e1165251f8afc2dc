"""Takes the author's own words out of compiled code: they would satisfy a pattern that no instruction does."""

import re
from functools import lru_cache

_DEBUG_INFORMATION = re.compile(
    r"^#loc.*|\sloc\((?:[^()\n]|\((?:[^()\n]|\([^()\n]*\))*\))*\)|^\s*\.(?:file|loc)\s.*|^!\d+ = (?:distinct )?!DI.*",
    re.MULTILINE,
)
_DEBUG_SECTIONS = re.compile(
    r"^\s*\.section\s+\.debug_.*?(?=^\s*\.(?:section\s+(?!\.debug_)|amdgpu_metadata)|\Z)", re.M | re.S
)
_NAMED_VALUE = re.compile(r"%[A-Za-z_$][\w$.]*")
_DEFINED_IN_IR = re.compile(r"""(?:tt\.func|^define)\b[^@\n]*(@"[^"]*"|@[\w$.]+)""", re.MULTILINE)
_DEFINED_IN_CODE = {
    "ptx": re.compile(r"^(?!\.extern).*\.(?:entry|func)\s+(?:\([^)]*\)\s*)?([\w$]+)", re.MULTILINE),
    "amdgcn": re.compile(r"\.type\s+(?:\.L)?([\w$.]+),\s*@function"),
    "source": re.compile(r"__global__ void (?:__launch_bounds__\([^)]*\) )?(\w+)"),
}
_FIRST_NUMBER = 1_000_000  # above any that the compiler gave a value itself


@lru_cache(maxsize=16)
def anonymous(code: str, stage: str) -> str:
    """Without file paths, and with numbers for the names of variables and functions."""
    code = _DEBUG_INFORMATION.sub("", _DEBUG_SECTIONS.sub("", code))
    if stage in _DEFINED_IN_CODE:
        for number, name in enumerate(dict.fromkeys(_DEFINED_IN_CODE[stage].findall(code))):
            code = re.sub(_uses_of(name, stage), f"_{number}", code)
        return code
    for number, name in enumerate(dict.fromkeys(_DEFINED_IN_IR.findall(code))):
        code = re.sub(rf"{re.escape(name)}(?![\w$.])", f"@_{number}", code)
    numbers: dict[str, int] = {}
    return _NAMED_VALUE.sub(lambda found: f"%{numbers.setdefault(found[0], _FIRST_NUMBER + len(numbers))}", code)


def _uses_of(name: str, stage: str) -> str:
    """A kernel may be called `add`, and `add.s32` is still an instruction."""
    name = re.escape(name)
    if stage == "ptx":
        return rf"(?<![\w$.%]){name}(?=_param_\d|[^\w$.:;]|$)"
    return rf"(?:(?<![\w$.])|(?<=\.L)){name}(?![\w$\[])"
