"""Checks that run the subject on inputs which its author did not choose. `trial` runs and judges one probe."""
