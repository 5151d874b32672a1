"""What a run leaves under `.hdsl/`, and what it may spend."""
