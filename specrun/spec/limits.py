"""How large a spec may be. Each limit lies far above real use; docs/validate.md lists them."""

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
