"""From the launches of a test suite to specs. Only `recorder`, `arguments`, `contents` and `origins` need torch."""
