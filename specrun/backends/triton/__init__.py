"""The Triton backend. Every use of Triton's internals is in this package."""

from specrun.backends.triton.backend import TritonBackend

__all__ = ["TritonBackend"]
