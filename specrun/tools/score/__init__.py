"""How much would the specs catch? Coverage of their kernels, mutants of them, and advice that has been run.

A kernel is known by the place where it was written, so all renderings of a template count together. Of the sizes of
`vary` that reach just the same parts of the kernels, mutants meet only the smallest and the largest. A mutant meets
first the small case that shows most of its kernel, skips the cases that do not reach its line, and ends at its first
kill.

A mutant is the "same code" if its Triton IR is the kernel's under the cases' constants, and under up to 24 other
choices of them. A wrong `other` "changes only discarded lanes" if its lanes were masked in some case, and even +-100
there left every output's error exactly as it was.

A mutant may spoil its process for the next, say by leaving a library's counter uncleared. So a case that imports
anything beyond torch, Triton and NumPy runs once more after each mutant, unchanged and at the level `basic`.

Loops are bounded while a mutant runs. On a GPU, a device-side assert ends a function after 2^20 trips of its loops. The
interpreter ends a run after ten times the trips of the right kernel.

Advice is sought in up to three entries for a kernel. An axis that has `vary`, or `block` or `tile` in its name, stays.
A new case has at most 2^22 elements, or 16 times those of the case that it starts from. The higher levels are tried in
the two likeliest cases of each survivor.
"""
