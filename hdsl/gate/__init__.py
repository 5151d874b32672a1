"""Enforcement. The gate is pure: from a history it returns decisions, and carries none out."""
