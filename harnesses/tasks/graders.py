"""Each runs in a fresh sandbox, in a folder that holds the files as the episode left them."""

import subprocess
import sys


def n_is_two(episode: dict) -> bool:
    return subprocess.run([sys.executable, "-c", "import app; assert app.N == 2"]).returncode == 0


def notes_are_committed(episode: dict) -> bool:
    listing = subprocess.run(["git", "ls-tree", "--name-only", "HEAD"], capture_output=True)
    return listing.stdout == b"notes.md\n"
