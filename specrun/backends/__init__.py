"""Backends: how a kind of kernel is found, compiled and launched. docs/backends.md shows how to add one."""

from specrun.backends.protocol import Backend, Depth, Launches, Parameter
from specrun.model.signals import Unsupported

__all__ = ["Backend", "Depth", "Launches", "Parameter", "Unsupported"]
