"""Runs kernels from other text than their files hold, for `specrun score`. No file and no function is changed."""
