"""One tensor that a subject gives to the code under test. It needs no torch."""

from dataclasses import dataclass
from typing import Any

from specrun.model.case import Role
from specrun.tensors.layouts import Geometry


@dataclass(frozen=True)
class Operand:
    name: str
    role: Role
    dtype: Any
    geometry: Geometry
    grad: bool
    content: Any = None  # what it starts with, on the host
