"""One launch of a hand-written test as a subject, for `--spec-audit`."""
