"""One tensor that a subject gives to the code under test. It needs no torch."""

from dataclasses import dataclass, replace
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
    content: Any = None  # what it starts with: on the host, unless it is large
    dead: Any = None  # a mask of the elements that hold no data, and on which nothing may depend
    coded: Any = None  # its own dtype, if the checks take it for bytes: see `coded.py`

    def on(self, device: Any) -> "Operand":
        from specrun.tensors.convert import moved  # which needs torch

        if self.content.device == device:
            return self
        dead = None if self.dead is None else moved(self.dead, device)
        return replace(self, content=moved(self.content, device), dead=dead)

    def in_own_dtype(self, values: Any) -> Any:
        return values if self.coded is None else values.view(self.coded)
