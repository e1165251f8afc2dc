"""Child processes: start, deadline, replace, compile ahead. Two modules run in them: `fork_server`, `child`."""
