"""bfloat16 and float8 in the interpreter, as a kernel compiled for sm_90 has them.

NumPy lacks these dtypes. Triton's interpreter holds their bit patterns in integers, and computes with those as if they
were the numbers. Here each operation decodes its operands, computes in a wider type and rounds where a GPU rounds.

Where the compiler could fuse either of two products with their sum, the first is fused. Only a comparison of exact bits
can tell.
"""

from typing import Any

from specrun.backends.triton.narrow import arithmetic, pace


def begin_launch(args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    arithmetic.fuse_if(kwargs.get("enable_fp_fusion"))
    pace.begin_launch((*args, *kwargs.values()))
