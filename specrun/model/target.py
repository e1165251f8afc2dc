"""Where cases run."""

import os
import re
from dataclasses import dataclass
from enum import StrEnum


class Mode(StrEnum):
    GPU = "gpu"
    INTERPRETER = "interpreter"
    COMPILE = "compile-only"


TARGET_KINDS = ("cuda", "hip", "interpreter")
TARGET_NAMES = ("target", "arch", "sm", "triton_version", "gpus")
NEWEST_TRITON = (3, 9)  # that specrun has been tested with
CONFIRMING_ARCH = "sm_90"  # what a case of the interpreter is compiled for, and is told that it runs on
_COMPILE_ONLY = re.compile(r"cuda:(?:sm_?)?(\d{2,3})|hip:(gfx[0-9a-f]{3,4})")


@dataclass(frozen=True)
class Target:
    mode: Mode
    kind: str  # one of TARGET_KINDS
    arch: str = ""  # "sm_90", "gfx942"; empty in the interpreter
    device: str = ""  # the GPU's name
    triton: str = ""
    torch: str = ""
    gpus: int = 1  # that a case can see, if it runs on one

    @property
    def sm(self) -> int:
        return int(self.arch.removeprefix("sm_")) if self.kind == "cuda" else 0

    @property
    def triton_version(self) -> tuple[int, ...]:
        return tuple(int(part) for part in re.findall(r"\d+", self.triton)[:3])

    @property
    def names(self) -> dict[str, object]:
        """What `when` sees of the target."""
        gpus = self.gpus if self.mode is Mode.GPU else 0
        return dict(zip(TARGET_NAMES, (self.kind, self.arch, self.sm, self.triton_version, gpus), strict=True))

    def __str__(self) -> str:
        where = {
            Mode.GPU: f"GPU {self.device}",
            Mode.INTERPRETER: "the interpreter (CPU, no GPU)",
            Mode.COMPILE: f"compile-only {self.kind}:{self.sm or self.arch} (no kernel is run)",
        }
        untested = " (newer than any that specrun was tested with)" if self.triton_version[:2] > NEWEST_TRITON else ""
        return f"{where[self.mode]}, Triton {self.triton}{untested}"


GPU = Target(Mode.GPU, "cuda")
INTERPRETER = Target(Mode.INTERPRETER, "interpreter")


def parse_target(text: str) -> Target | None:
    """What `--spec-target` names; None for the GPU if there is one, else the interpreter."""
    named = {"auto": None, "gpu": GPU, "interpreter": INTERPRETER}
    if text == "auto" and os.environ.get("TRITON_INTERPRET", "").lower() in ("1", "true", "on", "yes", "y"):
        return INTERPRETER
    if text not in named and not compile_only(text):
        raise ValueError(f"'{text}' is not a target: use auto, gpu, interpreter, or one like cuda:90 or hip:gfx942")
    return named[text] if text in named else compile_only(text)


def compile_only(text: str) -> Target | None:
    """The target that `cuda:90` or `hip:gfx942` names."""
    match = _COMPILE_ONLY.fullmatch(text)
    if not match:
        return None
    return Target(Mode.COMPILE, "cuda", f"sm_{match[1]}") if match[1] else Target(Mode.COMPILE, "hip", match[2])
