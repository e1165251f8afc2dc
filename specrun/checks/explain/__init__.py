"""Reruns that name the cause of a failure."""
