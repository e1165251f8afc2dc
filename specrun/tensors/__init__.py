"""Values, layouts, poison and guard zones."""
