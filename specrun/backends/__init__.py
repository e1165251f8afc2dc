"""Backends: how a kind of kernel is found, compiled and launched. docs/backends.md shows how to add one."""

from specrun.backends.launch import Launch, shown
from specrun.backends.protocol import Backend, Depth, Launches, Parameter
from specrun.model.backends import Ability
from specrun.model.signals import Unsupported

__all__ = ["Ability", "Backend", "Depth", "Launch", "Launches", "Parameter", "Unsupported", "shown"]
