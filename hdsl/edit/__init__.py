"""Typed edits on a harness, and the differences between two."""
