"""The label of an autotune config, as in `config 2 of matmul (BLOCK=64 num_warps=4)`.

It is a format, not a message: specs hold it under `config`, and stored reports beside each binary. So it is written and
read here alone.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

_FORMAT = re.compile(r"config (?:(?P<number>\d+) )?(?:of (?P<kernel>\w+) )?\((?P<settings>.*)\)", re.DOTALL)


class ConfigLabel(NamedTuple):
    kernel: str
    number: int | None  # its place in the tuner's list, from 1; None for a config that a prune hook made
    settings: str

    @staticmethod
    def of(kernel: str, number: int | None, settings: Mapping[str, object]) -> "ConfigLabel":
        return ConfigLabel(kernel, number, " ".join(f"{name}={value}" for name, value in settings.items()))

    @staticmethod
    def read(text: str) -> "ConfigLabel":
        """Text of another form names no kernel and no number."""
        if found := _FORMAT.match(text):
            return ConfigLabel(found["kernel"] or "", int(found["number"] or 0) or None, found["settings"])
        return ConfigLabel("", None, text)

    def __str__(self) -> str:
        return f"config {f'{self.number} ' if self.number else ''}of {self.kernel} ({self.settings})"
