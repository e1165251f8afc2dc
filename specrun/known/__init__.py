"""Files of known failures: reading them, matching their rules to cases, and writing them from a report."""
