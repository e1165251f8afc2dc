"""Configs that a reader of the kernel's own file cannot see."""

import triton


def imported_configs():
    return [triton.Config({"BLOCK": size}) for size in (32, 64)]
