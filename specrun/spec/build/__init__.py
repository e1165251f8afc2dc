"""From an entry's keys to its cases."""
