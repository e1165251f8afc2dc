"""A Python function and its reference as a subject, for `specrun.check`."""
