"""How large a spec may be. Each limit lies far above real use; docs/commands.md gives the main ones.

Rendering is counted in steps and not timed, so that a spec gets the same verdict on every machine. A loop's turn or a
call costs 20 steps or more. A file's total is estimated from the first cases of each text, so most files over the limit
are refused at once.
"""

FILE_BYTES = 2_000_000
NESTING = 50
VALUES = 200_000  # in one YAML file, with its aliases expanded
CASES = 250_000  # in one file, before `exclude`
MATRICES = 5_000  # in one entry
AXES = 64  # in one matrix
NAMES = 1_000  # in one of tensors, args, options, env and expect
PROBLEMS = 1_000  # reported for one file
RENDERED_CHARACTERS = 500_000  # of one text
RENDER_STEPS = 2_000_000  # for one text; a step is about one character or list item handled
FILE_RENDER_STEPS = 250_000_000
INTEGER_BITS = 4096
