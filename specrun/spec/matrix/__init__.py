"""From an entry's axes to the values and the id of each case."""
