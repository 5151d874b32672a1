"""Runs a command as an ordinary user, for a suite that runs as root.

Python and the checkout may lie under a folder that only root can enter. In the mount namespace that
this is given, such a folder is covered by an open one that holds just those.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

USER = 4321


def open_the_way(needed):
    handles = {path: os.open(path, os.O_PATH) for path in needed}
    for path, handle in handles.items():
        if closed := next(
            (p for p in reversed(path.parents) if p.exists() and not p.stat().st_mode & 1), None
        ):
            subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", closed], check=True)
        path.mkdir(parents=True, exist_ok=True)
        source = f"/proc/{os.getpid()}/fd/{handle}"
        subprocess.run(["mount", "--no-canonicalize", "--bind", source, path], check=True)


if __name__ == "__main__":
    open_the_way([Path(sys.base_prefix), Path(__file__).parents[2], Path(sys.prefix)])
    with tempfile.TemporaryDirectory() as home:
        os.chown(home, USER, USER)
        env = {"PATH": os.environ["PATH"], "HOME": home}
        user = {"user": USER, "group": USER, "extra_groups": []}
        sys.exit(subprocess.run(sys.argv[1:], cwd=home, env=env, **user).returncode)
