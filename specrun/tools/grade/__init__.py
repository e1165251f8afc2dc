"""One problem, many untrusted solutions, one verdict each.

    problems.py     a problem as cases: a spec, or a file in KernelBench's format
    grader.py       gives each candidate a process, and holds its outputs against the answers
    turns.py        lets one candidate have the GPU alone

These run in the children:

    in_child.py     what a child is asked for: the answers, a verdict, an exploration, or a time
    modules.py      KernelBench's `Model` and `ModelNew` as a function and its reference
    cheats.py       the checks that only a candidate gets; work.py measures torch's share
    threads.py      shows those checks what a candidate does in other threads
    excerpts.py     the part of an output, or of its reference, that leaves the child
    timing.py       times a call on fresh inputs, and checks each result

A candidate gets the ordinary checks, in a process of its own. They need its kernels, so they run beside its code, and
that code could change them. So their word suffices to fail it, but not to pass it. Before any candidate runs, another
process evaluates the reference, and the caller's process keeps an excerpt of each right output. A candidate passes
only if its own outputs agree with those too.

What must hold:

- **No process runs the code of two candidates**, and none that has run a candidate's computes an answer.
- **Whatever happens in a candidate's process is its own failure.** Only a lack of memory may be another's doing, and
  then the candidate runs again, alone.
- **A candidate cannot choose its checks.** It gets every probe, however slow it is.
"""
