"""The language of `when`, `exclude` and `--spec-where`, and which of a case's rules apply."""
