"""Models, and the one path that every call to them takes."""
