"""Stands in for a library's functions and methods, which have no hook for what a backend must see.

A `Table` lists the patches of one library. Each of a row's handlers names the conditions under which it applies, and
the table keeps in place just those whose conditions hold. A target gets one wrapper, which calls its handlers in the
order of the row. Targets and handlers are given by name, so nothing is imported until a row applies.

A lifted wrapper only calls the original. So one that another library has wrapped in turn can stay where it is.
"""

import functools
import pkgutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import Enum, Flag, auto
from typing import Any, NamedTuple

from specrun.model.signals import LostHook

_ABSENT: Any = object()


class How(Enum):
    AROUND = auto()  # the handler is called in the target's place, with what it covers as its first argument
    INSTEAD = auto()  # the handler is the target's new value
    ADDED = auto()  # the same, for a name that the library need not have
    EACH = auto()  # the handler yields many targets, each as (owner, name, how, handler)


class Handler(NamedTuple):
    how: How
    when: Flag  # all of these must hold
    name: str  # such as `addresses.load`, within the table's package


class Hook(NamedTuple):
    owners: tuple[str, ...]  # such as `triton.runtime.jit:JITFunction`
    names: tuple[str, ...]
    why: str
    handlers: tuple[Handler, ...]  # outermost first
    needs: str = ""  # `module:name`; the row applies only if that module is loaded and has that name


Layers = tuple[tuple[How, Any], ...]  # the handlers that apply to one target, outermost first


class _Site:
    """One attribute of one owner."""

    def __init__(self, owner: object, name: str) -> None:
        self._owner, self._name, self._namespace = owner, name, vars(owner)
        self._found: Any = object()  # the owner's own value from before the patch
        self._placed: Any = _ABSENT
        self._original: Any = None
        self._layers: Layers = ()  # the last to be placed
        self._outermost: Any = None  # their handlers, each around the next
        self._wrapper: Any = None
        self._chain: list[Any] = []  # what the wrapper calls; a list, so that the wrapper sees it change

    def place(self, layers: Layers) -> None:
        here = self._here()
        if self._placed is _ABSENT and here is not self._found:
            self._found, self._original, self._wrapper = here, getattr(self._owner, self._name, None), None
            self._layers = ()
        if layers is not self._layers:  # every case places the same hundreds of patches
            self._layers, self._outermost = layers, self._innermost()
            for how, handler in reversed(layers):
                self._outermost = functools.partial(handler, self._outermost) if how is How.AROUND else handler
        value = self._outermost
        if layers[0][0] is How.AROUND:
            value = self._wrapper = self._wrapper or self._new_wrapper()
            self._chain[0] = self._outermost
        if value is not self._placed:
            setattr(self._owner, self._name, value)
            self._placed = value

    def lift(self) -> None:
        placed, self._placed = self._placed, _ABSENT
        if self._wrapper:
            self._chain[0] = self._innermost()
        if self._here() is not placed:  # someone else has patched it since
            return
        if self._found is _ABSENT:
            delattr(self._owner, self._name)
        else:
            setattr(self._owner, self._name, self._found)

    def _here(self) -> Any:
        return type(self._owner) if self._name == "__class__" else self._namespace.get(self._name, _ABSENT)

    def _innermost(self) -> Any:
        return self._original.fget if isinstance(self._original, property) else self._original

    def _new_wrapper(self) -> Any:
        self._chain = chain = [self._innermost()]
        wrapper = functools.wraps(chain[0])(_calling(chain))
        return property(wrapper) if isinstance(self._original, property) else wrapper


def _calling(chain: list[Any]) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return chain[0](*args, **kwargs)

    return wrapper


class Table:
    def __init__(self, library: str, package: str, hooks: Sequence[Hook]) -> None:
        self.hooks, self._library, self._package = hooks, library, package
        self._needs = sorted({hook.needs for hook in hooks if hook.needs})
        self._holding: list[Flag] = []
        self._sites: dict[tuple[int, str], _Site] = {}
        self._plans: dict[object, dict[_Site, Layers]] = {}
        self._expanded: dict[str, list[tuple[object, str, How, Any]]] = {}
        self._in_place: dict[_Site, Layers] = {}

    @contextmanager
    def active(self, conditions: Flag) -> Iterator[None]:
        """Meanwhile these conditions hold, besides those that held before."""
        self._holding.append(conditions)
        try:
            self.refresh()
            yield
        finally:
            self._holding.remove(conditions)
            self.refresh()

    def refresh(self) -> None:
        """Call it after importing a module that a row `needs`."""
        plan = self._plan(functools.reduce(Flag.__or__, self._holding)) if self._holding else {}
        before, self._in_place = self._in_place, plan
        for site in before:
            if site not in plan:
                site.lift()
        for site, layers in plan.items():
            if before.get(site) != layers:
                site.place(layers)
        if hasattr(sys.modules.get("torch"), "compile"):  # and so no stand-in for torch
            hidden_from_dynamo(_calling([]))  # all wrappers share their code

    def _plan(self, holding: Flag) -> dict[_Site, Layers]:
        key = (holding, met := frozenset(filter(_is_there, self._needs)))
        if key not in self._plans:
            plan: dict[_Site, Layers] = {}
            for hook in self.hooks:
                for handler in hook.handlers:
                    if handler.when in holding and (not hook.needs or hook.needs in met):
                        for owner, name, how, value in self._targets(hook, handler):
                            site = self._sites.setdefault((id(owner), name), _Site(owner, name))
                            plan[site] = (*plan.get(site, ()), (how, value))
            self._plans[key] = plan
            return self._plan(holding)  # making it may have loaded a module that another row needs
        return self._plans[key]

    def _targets(self, hook: Hook, handler: Handler) -> list[tuple[object, str, How, Any]]:
        module, _, function = handler.name.rpartition(".")
        try:
            owners = [pkgutil.resolve_name(owner) for owner in hook.owners]
            value = pkgutil.resolve_name(f"{self._package}.{module}:{function}")
            if handler.how is How.EACH:
                if handler.name not in self._expanded:
                    self._expanded[handler.name] = list(value())
                return self._expanded[handler.name]
            for owner in owners if hook.handlers[-1].how is not How.ADDED else ():
                for name in hook.names:
                    getattr(owner, name)
        except (ImportError, AttributeError) as error:
            target = f"{hook.owners[0].rstrip(':').replace(':', '.')}.{hook.names[0]}"
            library = f"{self._library} {getattr(sys.modules.get(self._library.lower()), '__version__', '')}"
            raise LostHook(f"specrun cannot hook {target} in {library} ({error}). Its job: {hook.why}") from error
        return [(owner, name, handler.how, value) for owner in owners for name in hook.names]


def _is_there(needed: str) -> bool:
    module, _, path = needed.partition(":")
    found = sys.modules.get(module)
    for name in path.split("."):
        found = getattr(found, name, None)
    return found is not None


def wrap_while(active: Callable[[], object], owner: object, name: str, wrapper: Callable[..., Any]) -> None:
    """For good. While `active()` holds, `wrapper` is called instead, with the original as its first argument."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs) if active() else original(*args, **kwargs)

    setattr(owner, name, wrapped)


@contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    site = _Site(owner, name)
    site.place(((How.INSTEAD, value),))
    try:
        yield
    finally:
        site.lift()


def hidden_from_dynamo(function: Callable[..., Any]) -> Callable[..., Any]:
    """After a graph break, `torch.compile` would go on to compile a stand-in and all that it calls."""
    import torch

    frames: Any = torch._C._dynamo.eval_frame
    skipped = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.SKIP)
    frames.set_code_exec_strategy(function.__code__, skipped)
    return function
