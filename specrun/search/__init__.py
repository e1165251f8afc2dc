"""The neighbours of a case: other cases that differ from it a little, and the order in which they are worth a run.

`--spec-explore` and `vary` look among them for one that fails, `specrun score` for one that kills a mutant, and
`specrun shrink` for a smaller one that still fails. This package chooses and writes neighbours; its callers run them.

    plain.py            the neighbours of one size, number or dtype
    neighbours.py       a `Neighbour`, and entries.py its YAML, alone or beside the entry's own cases
    steps.py            the steps that lead to one: sizes and arguments; with tensor_steps.py and planting.py
    explorer.py         the search for one that fails: paths.py orders it, budget.py times it, and sightings.py is
                        what it knows of a run
    preconditions.py    which failures the spec itself rules out
    sweep.py            the check `sizes`, for the ranges of `vary`: sizes.py picks them, and schedule.py orders them
    overtime.py         a smaller size, for the checks that a slow case had no time for
    smaller.py          the search for the smallest sizes that fail

## The choice of sizes within ranges

A tiled kernel takes the same path at nearly every size. It does something new only where a size meets one of its own
numbers: a mask turns partial one past a block, a loop gets its second round, a capped grid wraps around, Triton
compiles another binary for 1 and for multiples of 16. So this is boundary-value testing, with the boundaries taken from
the kernel. The first run leaves a `Workload` (its blocks, constants and grids), and the sizes next to those numbers are
tried, with a few random ones for the boundaries that nobody saw.

The sizes of a case form a point in a `Domain`. Most points move one size and leave the others as listed, so their
number grows with the sum of the ranges and not with their product. A few move all sizes at once, for the faults that
need several programs on each grid axis. Each run leaves a workload too, so a kernel that only long inputs reach gets
its own edges tried in a second pass.

What must hold:

- **Every point is valid.** It lies in the ranges and meets their conditions, so a failure there is the kernel's fault.
  A wanted point that is not valid gives way to its nearest valid ones.
- **A neighbour is an ordinary case.** The loader builds it from the entry, so Jinja, `exclude` and every `when` see its
  values, and the YAML that is printed for it is what was run.
- **The choice depends on the case, the seed and the counted work, never on time.** A failure shows again on a busy
  machine. This is why the budget counts elements and interpreted accesses.
- **Small points go first.** The first failure is then cheap, and nearly the smallest. A large point is approached in
  steps, each of which improves the estimate of its work, so that no run exceeds the budget by much.
- **What is left out is said.** A range that the budget cuts short is reported as not checked.

Shrinking walks the same domain downwards, and keeps a point only if it was seen to fail. Failing is not monotonic in a
size (a fault in the last block hides at every multiple of the block), so bisection would not do: it tries the small
sizes and the blocks' edges, and then subtracts amounts that keep the remainder.
"""
