"""The gate in front of other people's agents."""
