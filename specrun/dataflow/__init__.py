"""What a kernel loads, and where those values flow, read from its text alone.

`reader.py` evaluates the kernel once, symbolically: through both sides of each branch, one round of each loop, and
into each helper. A value is a sum of products of *atoms* (`sums.py`), so `x + row * stride + cols` can be taken apart
again however it was spelled. The result is a `Dataflow` (`flow.py`): each access with its address and its mask.

Two kinds of question are asked of it.

- **What form has this address?** `specrun new` and `--spec-record` derive shapes and grids from the sums. What the
  reader cannot express is an atom that matches no form, so a form that is found is really there.
- **Which loads can this value depend on?** The probes must not feed wild values to an address or to a loop's end, and
  `score` plants other faults in data than in positions. Here the answer may hold too much, but never too little.

An atom's operands answer most of the second question. The rest are *links*: atoms without operands, for which the
`Dataflow` lists what they stand for. A link carries what would spoil a form (a load's mask and `other`), or is not
known yet when the atom is made (what a loop's round hands to the next). `Dataflow.behind` follows both.

Values are not followed through memory, nor into a function that the kernel gets as an argument.
"""
