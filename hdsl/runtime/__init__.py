"""Running one episode, and judging recorded ones again."""
