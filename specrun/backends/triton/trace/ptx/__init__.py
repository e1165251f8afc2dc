"""Reads a kernel's PTX, and rewrites it so that it records its accesses. It needs neither a GPU nor torch."""
