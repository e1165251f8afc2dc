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
    dead: Any = None  # a mask of the elements that hold no data, and on which nothing may depend
    coded: Any = None  # its own dtype, if the checks take it for bytes: see `coded.py`

    def in_own_dtype(self, values: Any) -> Any:
        return values if self.coded is None else values.view(self.coded)
