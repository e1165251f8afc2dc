"""Sees the calls of a function that is written in C, and leaves it the object that it is.

To put another function under its name would not do. Some hold the original already, as after `from torch import empty`.
Others compare with it, as a tensor subclass does with the function that torch passes it, or look it up in a table.

So the object stays, and only its class changes, to a subclass with another `__call__`. Its identity, hash, name and
pickle remain, in every thread. Python refuses both that subclass and that assignment to `__class__`, though neither
changes the object's layout, so two words of CPython's are written through ctypes. Each is first read, to make sure that
it is the word that is meant.
"""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import MethodType
from typing import Any

_WORD = ctypes.sizeof(ctypes.c_void_p)
_CLASS = object.__basicsize__ - _WORD  # the offset of `ob_type` in any object
_FLAGS = object.__basicsize__ + 19 * _WORD  # the offset of `tp_flags` in a class
_MAY_HAVE_SUBCLASSES = 1 << 10  # Py_TPFLAGS_BASETYPE


@contextmanager
def calls_through(handler: Callable[..., Any], function: Any) -> Iterator[None]:
    """Meanwhile `function(...)` is `handler(original, ...)`. It may be a method of a class that is written in C."""
    base = type(function)
    original = partial(base.__call__, function)

    def call(_: Any, /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return handler(original, *args, **kwargs)

    # The subclass's own text and module would hide the function's.
    members = {"__doc__": function.__doc__, "__module__": getattr(function, "__module__", None)}
    members |= {"__slots__": (), "__call__": call}
    if hasattr(base, "__get__"):
        members["__get__"] = lambda self, owner, _=None: self if owner is None else MethodType(self, owner)
    with _written(id(base) + _FLAGS, base.__flags__, base.__flags__ | _MAY_HAVE_SUBCLASSES):
        subclass = type(base.__name__, (base,), members)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(subclass))  # an instance owns a reference to such a class
    with _written(id(function) + _CLASS, id(base), id(subclass)):
        yield


@contextmanager
def _written(address: int, before: int, after: int) -> Iterator[None]:
    word = ctypes.c_size_t.from_address(address)
    if word.value != before:
        raise RuntimeError("this Python lays out its objects in a way that specrun does not know")
    word.value = after
    try:
        yield
    finally:
        word.value = before
