"""What host and guest say to each other. Standard library only: this runs in the sandbox."""
