"""From a YAML file to its cases. Nothing here imports torch or Triton, or runs a spec's Python."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from specrun.spec.loading import CaseRef, Spec, load_spec
    from specrun.spec.problems import Problem

__all__ = ["CaseRef", "Problem", "Spec", "load_spec"]


def __getattr__(name: str) -> object:
    # Deferred, so that `discovery` costs a pytest run without specs no Jinja and no jsonschema.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from specrun.spec import loading, problems

    return getattr(problems if name == "Problem" else loading, name)
