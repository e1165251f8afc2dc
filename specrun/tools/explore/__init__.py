"""Explores a spec's case or a function: `specrun.search.explorer` chooses the neighbours, and this runs them."""
