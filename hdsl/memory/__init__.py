"""Choosing what an agent is reminded of."""
