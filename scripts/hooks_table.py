"""Writes the table that ends `docs/architecture.md` from `specrun/backends/triton/hooks.py`."""

from pathlib import Path

from specrun.backends.triton.hooks import HOOKS

PAGE = Path(__file__).resolve().parent.parent / "docs" / "architecture.md"
HEAD = "| Target | Why |\n|---|---|\n"


def table() -> str:
    rows = []
    for hook in HOOKS:
        owners = [owner.partition(":")[2] or owner.rstrip(":").removeprefix("triton.") for owner in hook.owners]
        targets = ", ".join(f"`{owner}.{name}`" for owner in owners for name in hook.names)
        rows.append(f"| {targets} | {hook.why[0].upper()}{hook.why[1:]} |\n")
    return HEAD + "".join(rows)


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text().partition(HEAD)[0] + table())
