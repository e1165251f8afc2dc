"""Functions of torch that the code under test has replaced, as a library does that patches its kernels in.

The replacements hold while that code runs. References and specrun's own comparisons get torch as it came, and so does
the next case. A replacement is whatever differs from a record of torch's names that is made when this module loads, or
a mode of torch's that the code has entered and not left. `tensors/operators.py` does the same for the operators that a
library replaces with `torch.library`.
"""

import ast
import inspect
import math
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
import torch.nn.functional as F
from torch import overrides
from torch.utils import _python_dispatch as dispatch

from specrun.backends.switches import UNSET, Switches
from specrun.tensors import operators

_C: Any = torch._C
_DELETED = object()
_LAYERS = [each for each in vars(torch.nn).values() if isinstance(each, type) and issubclass(each, torch.nn.Module)]
_OWNERS = (
    torch.Tensor,  # first, since specrun's own patches change it, and a comparison stops at the first difference
    *(torch, F, torch.nn, torch.linalg, torch.fft, torch.special, torch.autograd, _C._nn, math),
    *dict.fromkeys(layer for layer in _LAYERS if layer is not torch.nn.Module),  # which `torch.compile` patches
)
# Each stack of modes, with how to read it, and how to pop and push one.
_MODES: dict[str, tuple[Any, ...]] = {
    "function": (overrides._get_current_function_mode_stack, overrides._pop_mode, overrides._push_mode),
    "dispatch": (dispatch._get_current_dispatch_mode_stack, dispatch._pop_mode, dispatch._push_mode),
}
Replacements = dict[tuple[Any, str], Any]  # by owner and name; the owner of a stack of modes is None


def _package_of(value: Any) -> str:
    """Whose code it is. `functools.wraps` copies a function's `__module__`, but not its globals."""
    value = value.fget if isinstance(value, property) else value
    module = value.__globals__.get("__name__") if inspect.isfunction(value) else getattr(value, "__module__", None)
    return str(module or "torch").partition(".")[0]


def _as_it_came(owner: Any, name: str) -> Any:
    """For what was replaced before the record was made. None if torch keeps no other reference to it."""
    if owner is torch.Tensor:
        return UNSET if hasattr(_C.TensorBase, name) else None
    if owner is F and (function := _defined_anew(name)):
        return function
    places = {torch: (torch.functional, _C._VariableFunctions), F: (_C._nn, _C._VariableFunctions)}
    for place in (torch.nn.modules,) if owner is torch.nn else places.get(owner, ()):
        if (found := getattr(place, name, None)) is not None and _package_of(found) == "torch":
            return found
    return None


def _defined_anew(name: str) -> Any:
    """A function of `torch.nn.functional`, from its source."""
    with suppress(OSError):
        for node in reversed(ast.parse(inspect.getsource(F)).body):
            if isinstance(node, ast.FunctionDef) and node.name == name:
                made: dict[str, Any] = {}
                exec(compile(ast.Module([node], []), str(F.__file__), "exec"), vars(F), made)
                return made[name]
    return None


_unknown: set[tuple[Any, str]] = set()  # replaced before the record was made, and not to be had back


def _record(owner: Any) -> dict[str, Any]:
    """A caller of `specrun.check` may have imported a library that patches torch long before."""
    names = dict(vars(owner))
    for name, value in vars(owner).items() if owner is not math else ():
        if callable(value) and _package_of(value) not in ("torch", "specrun", "builtins", "typing", "collections"):
            original = _as_it_came(owner, name)
            if original is None:
                _unknown.add((owner, name))
            elif original is UNSET:
                del names[name]
            else:
                names[name] = original
    return names


operators.watch_registrations()
_RECORDS = {owner: _record(owner) for owner in _OWNERS}
_NAMESPACES = [vars(owner) for owner in _OWNERS]
# Copies of those, and the replacements in them. specrun's own patches come and go, so a few states recur.
_seen: deque[tuple[list[dict[str, Any]], Replacements]] = deque(maxlen=4)


def _replacements() -> Replacements:
    stacks = {kind: tuple(filter(_is_foreign, read())) for kind, (read, _, _) in _MODES.items()}
    modes: Replacements = {(None, kind): modes for kind, modes in stacks.items() if modes}
    return modes | _replaced_functions()


def _replaced_functions() -> Replacements:
    """Every run of a call asks this, and comparing dicts of the same objects is quick."""
    for earlier, found in _seen:
        with suppress(Exception):  # from a new value's own `__eq__`, as a tensor's
            if earlier == _NAMESPACES:
                return found
    found = {key: value for owner in _OWNERS for key, value in _replaced_in(owner).items()}
    _seen.appendleft(([dict(each) for each in _NAMESPACES], found))
    return found


def _replaced_in(owner: Any) -> Replacements:
    record, now, found = _RECORDS[owner], dict(vars(owner)), {}
    for name in [name for name, value in now.items() if record.get(name, UNSET) is not value]:
        if _is_a_replacement(owner, name, now[name]):
            found[owner, name] = now[name]
        elif _package_of(now[name]) != "specrun":  # whose own patches come and go
            record[name] = now[name]
    return found | {(owner, name): _DELETED for name in record.keys() - now.keys() if callable(record[name])}


def _is_a_replacement(owner: Any, name: str, value: Any) -> bool:
    """Not a new name, nor a wrapper that torch or specrun has put around the original."""
    inherited = (vars(base)[name] for base in getattr(owner, "__mro__", ())[1:] if name in vars(base))
    original: Any = _RECORDS[owner].get(name, next(inherited, None))
    if not (callable(original) or hasattr(original, "__get__")) or (owner, name) in _unknown:
        return False
    package = _package_of(value)
    return package != "specrun" and not (package == "torch" and inspect.unwrap(value) is inspect.unwrap(original))


def _is_foreign(mode: object) -> bool:
    return _package_of(type(mode)) not in ("torch", "specrun")


def _set_modes(kind: str, modes: tuple[object, ...]) -> None:
    """Those of torch and specrun stay, beneath them."""
    read, pop, push = _MODES[kind]
    stack = [pop() for _ in read()]
    for mode in (*(each for each in reversed(stack) if not _is_foreign(each)), *modes):
        push(mode)


def _write(key: tuple[Any, str], value: Any) -> None:
    owner, name = key
    if owner is None:
        _set_modes(name, () if value is UNSET else value)
        return
    if value is UNSET:
        value = _RECORDS[owner].get(name, _DELETED)
    if value is not _DELETED:
        setattr(owner, name, value)
    elif name in vars(owner):
        delattr(owner, name)


def replaced_names() -> set[str]:
    """Of all that is replaced now, and of each operator that has ever been."""
    functions = {f"{owner.__name__}.{name}" if owner else f"the {name} mode" for owner, name in _replacements()}
    functions.discard("torch.Storage")  # torch itself changes it with the default dtype
    return functions | operators.replaced_names()


SWITCHES = Switches(_replacements, _write)
_replacements()  # the first look is slow, and a fork server takes it for all its children
_lifted: Replacements = {}


def _lift() -> None:
    _lifted.update(_replacements())
    for key in _lifted:
        _write(key, UNSET)


def _put_back() -> None:
    while _lifted:
        _write(*_lifted.popitem())


@contextmanager
def torch_as_it_came() -> Iterator[None]:
    """Surrounds the judging of a subject, once its code is loaded."""
    _lift()
    try:
        with operators.native_everywhere(True):
            yield
    finally:
        _put_back()


@contextmanager
def replacements_in_force() -> Iterator[None]:
    """Surrounds the code under test, within `torch_as_it_came`."""
    _put_back()
    try:
        with operators.native_everywhere(False):
            yield
    finally:
        _lift()
