"""The part of `specrun.parametrised` that builds on pytest."""
