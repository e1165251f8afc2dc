"""Renders a spec's texts, in a sandbox and on a budget."""
