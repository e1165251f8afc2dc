"""Checks that run the subject on inputs which its author did not choose. `trial` runs and judges one probe.

An output element counts only if any right kernel must get it right. That is so if its reference

- is finite, and at most an eighth of the dtype's maximum (`scaling` repeats a probe whose results are mostly larger);
- is stable: it moves by less than half of the allowed error when the inputs move by a few roundings, and it does not
  jump where an input is zero, as `sign(x)` does;
- can be computed in the case's own dtypes: evaluated in those, it stays within half of the allowed error.

`ties` also counts the elements where the reference jumps, as `argmax` does. It does not if the reference sorts or takes
a top-k, since torch leaves the order of equal values open. `infinities` also counts infinite results, for which NaN is
right too, and for `-inf` a mask's value such as `-1e30`. `nan-values` requires a NaN in each row of the output that
depends on one.

An error that goes in a run without rounding is excused if it comes from the dots of a float32 case, or lies in the
gradients of a kernel with dots, as with FlashAttention's. Such a run also judges a gross error that the leeway for
large values admits (`hidden`).

An autotuned kernel is probed under its first config. A call is stopped once it has made ten times its usual number of
launches plus 100. `specrun.check` draws the values of a second call from among the given ones, which may break a rule
such as being sorted, so there the function may refuse them.
"""
