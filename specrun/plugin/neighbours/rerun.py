"""`--spec-neighbour`: runs a test with other parameters, on the random data that the search gave it."""

import random
from collections.abc import Generator
from typing import Any

import pytest

from specrun.parametrised.parameters import Values, changed, flattened, parse_assignment
from specrun.util.wording import did_you_mean


class Seeding:
    """A test that sets no seed gets the same data in each process, whatever has run before it."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def reseed(self) -> None:
        import numpy as np
        import torch

        seed = self.seed % 2**32
        random.seed(seed)
        np.random.seed(seed)
        torch.manual_seed(seed)

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, pytest.Module):
            self.reseed()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        self.reseed()

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, object, object]:
        """A fixture of the session draws its numbers only before a worker's first run."""
        value = yield
        if fixturedef.scope == "session":
            self.reseed()
        return value


def node_of(item: pytest.Item) -> str:
    """Not pytest's own id: outside the rootdir, that depends on the command line."""
    return f"{item.path}::{item.nodeid.partition('::')[2]}"


def parameters_of(item: pytest.Item) -> dict[str, object]:
    """The item's own dict, from which its fixtures and arguments are taken."""
    return item.callspec.params if isinstance(item, pytest.Function) and hasattr(item, "callspec") else {}


class Rerun:
    def __init__(self, config: pytest.Config) -> None:
        self._changes: Values = dict(map(parse_assignment, config.option.spec_neighbour))
        config.pluginmanager.register(Seeding(config.option.spec_seed))

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        for item in session.items:
            parameters = parameters_of(item)
            own = flattened(parameters)
            for name, value in self._changes.items():
                if name not in own:
                    hint = did_you_mean(name, own, or_list=True) if name else "; write NAME=VALUE"
                    raise pytest.UsageError(f"--spec-neighbour: {item.nodeid} has no parameter '{name or value}'{hint}")
            try:
                parameters.update(changed(parameters, self._changes))
            except (AttributeError, TypeError, ValueError) as error:
                raise pytest.UsageError(f"--spec-neighbour: {item.nodeid} cannot take that value: {error}") from None
