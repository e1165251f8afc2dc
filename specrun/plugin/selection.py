"""`--spec-where` and `--spec-shard`."""

import zlib
from collections.abc import Sequence

import pytest

from specrun.conditions.language import ConditionError, check, holds, names_in
from specrun.plugin.items import CaseItem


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


def shard(share: tuple[int, int], items: Sequence[CaseItem]) -> list[CaseItem]:
    """Dealt out in an order that depends on the ids alone, so machines that select alike agree."""
    number, count = share
    dealt = sorted(items, key=lambda item: (zlib.crc32(item.nodeid.encode()), item.nodeid))
    return dealt[number - 1 :: count]
