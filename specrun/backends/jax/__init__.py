"""The JAX backend. Every use of the internals of JAX and jax-triton is in this package."""

from specrun.backends.jax.backend import JaxBackend

__all__ = ["JaxBackend"]
