"""`--spec-where` and `--spec-shard`."""

import zlib
from collections.abc import Sequence

import pytest

from specrun.conditions.language import ConditionError, check, holds, names_in
from specrun.plugin.items import CaseItem
from specrun.plugin.root import id_prefix


class Selection:
    def __init__(self) -> None:
        self._share_is_empty = False

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        chosen, cases = items, [item for item in items if isinstance(item, CaseItem)]
        if config.option.spec_where is not None and cases:
            unwanted = set(cases) - set(where(config.option.spec_where, cases))
            chosen = [item for item in items if item not in unwanted]
        if config.option.spec_shard and chosen:
            chosen = shard(config.option.spec_shard, chosen, id_prefix(config))
            self._share_is_empty = not chosen
        if dropped := set(items) - set(chosen):
            config.hook.pytest_deselected(items=[item for item in items if item in dropped])
            items[:] = [item for item in items if item not in dropped]

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """More shards than tests is no mistake."""
        if self._share_is_empty and session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            session.exitstatus = pytest.ExitCode.OK


def where(condition: str, items: Sequence[CaseItem]) -> list[CaseItem]:
    """An axis that a case lacks reads as None; where that cannot be evaluated, the case is not selected."""
    axes = {axis for item in items for axis in item.ref.axes}

    def is_selected(item: CaseItem) -> bool:
        try:
            return holds(condition, dict.fromkeys(read) | dict(item.ref.axes))
        except ConditionError:
            if read <= item.ref.axes.keys():
                raise
            return False

    try:
        check(condition, axes, sees_target=False)
        read = names_in(condition) & axes
        return list(filter(is_selected, items))
    except ConditionError as error:
        raise pytest.UsageError(f"--spec-where: {error}") from None


def shard(share: tuple[int, int], items: Sequence[pytest.Item], prefix: str) -> list[pytest.Item]:
    """Dealt out in an order that depends on the ids alone, so machines that select alike agree.

    Hand-written tests are dealt last, so that they move no case to another share.
    """
    number, count = share

    def place(item: pytest.Item) -> tuple[bool, int, str]:
        return not isinstance(item, CaseItem), zlib.crc32(f"{prefix}{item.nodeid}".encode()), item.nodeid

    return sorted(items, key=place)[number - 1 :: count]
