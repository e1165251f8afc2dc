"""A trace of every access to global memory: two recorders, and one analysis of what they record.

The recorders are `interpreted` and `compiled`. Each gives `analysis` the `records` of one launch.
Nothing here may import torch before a kernel runs, since traced binaries are compiled ahead without it.

The interpreter records during a case's first run. On a GPU that run launches the user's own binary, which alone is
judged for values. If a trace is called for, the case runs once more with a traced binary of each kernel. At `standard`
a launch calls for one if a conflict is possible in it:

- it has a plain store, and several programs or a loop;
- it writes a tensor that another line touches;
- it has atomics of the scope `cta`, and several programs;
- it loads a tensor that started unwritten or has a spare slot; or
- it has an access that the trace cannot follow.

A traced binary records a stray access and does not make it. Nothing is ever sampled. Records that cannot matter are
left out in three steps:

1. The kernel records no load that stays inside a tensor which it never writes.
2. Nor does it record an access to memory that no other warp contests, where `screen` can keep state for each address.
3. `sifting` drops more on the GPU, before the rest travel to the host.

If the records do not fit, `launch` makes the launch once for each share of its addresses.

Below sm_90 the compiler makes a bfloat16 `atomic_add` of a load and a loop of compare-and-swap on four bytes. The trace
takes that for the one atomic on two bytes that the kernel asked for. Whether a loaded value makes an address is read
from the kernel's source, with its helpers.

All of it is tested without a GPU, in two ways. `tests/checks/traced/recorded/` has buffers that an H200 wrote under
Triton 3.6 and 3.9, with a stand-in for the instructions of `clc`. And `tests/emulated_gpu/` runs the added PTX.
"""
