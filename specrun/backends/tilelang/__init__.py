"""The TileLang backend. Every use of TileLang's internals is in this package."""

from specrun.backends.tilelang.backend import TileLangBackend

__all__ = ["TileLangBackend"]
