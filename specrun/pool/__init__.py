"""Child processes: start, deadline, replace, compile ahead. Only `child` and `parent` run outside the caller's process."""
