"""What the wrappers around TileLang share. It is global because backward passes run in other threads."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

from specrun.backends.protocol import Launches
from specrun.backends.wrapping import wrap_while
from specrun.model.target import Target


@dataclass
class TileLangState:
    target: Target | None = None  # set during a case; outside one TileLang is as it was
    launches: Launches | None = None  # set while the code under test runs
    met_in_case: dict[int, Any] = field(default_factory=dict)


state = TileLangState()


wrap = partial(wrap_while, lambda: state.target)
