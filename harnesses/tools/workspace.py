"""Files and commands in the current folder."""

import subprocess
import sys
from pathlib import Path

TESTS = [sys.executable, "-B", "-m", "unittest", "discover"]


def list_files(pattern: str = "**/*") -> list[str]:
    """List the files that match a glob pattern, up to 500."""
    found = (path for path in Path().glob(pattern) if path.is_file())
    return sorted(str(p) for p in found if not any(part[0] == "." for part in p.parts))[:500]


def read_file(path: str) -> str:
    """Read a text file."""
    return _inside(path).read_text(encoding="utf-8", errors="replace")


def write_file(path: str, text: str) -> str:
    """Create or replace a text file."""
    target = _inside(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text(text, encoding="utf-8")
    return f"wrote {path}"


def shell(command: str) -> dict:
    """Run a shell command."""
    status, output = _run(["sh", "-c", command])
    return {"status": status, "output": output}


def run_tests() -> dict:
    """Run the project's tests."""
    status, output = _run(TESTS)
    return {"passed": status == 0, "output": output}


def _inside(path: str) -> Path:
    """A guard reads a path as text. Only here can a link that leads out be seen."""
    if not (target := Path(path).resolve()).is_relative_to(Path.cwd().resolve()):
        raise PermissionError(f"{path} leads out of the workspace")
    return target


def _run(command: list[str]) -> tuple[int, str]:
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(command, **streams, text=True, errors="replace", timeout=240)
    return done.returncode, done.stdout[-20_000:]
