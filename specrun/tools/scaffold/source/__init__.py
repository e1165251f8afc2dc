"""What a kernel's source tells of it, without importing it: its accesses, and from them shapes, grid and dtypes."""
