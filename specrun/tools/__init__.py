"""What the `specrun` command does beyond running specs."""
