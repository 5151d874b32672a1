"""Tools that go past their limits."""

import os
import socket
import time
from pathlib import Path

VISITS = []


def add(a: int, b: int) -> int:
    print("noise on standard output")
    return a + b


def spin(seconds: float) -> str:
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pass
    return "woke"


def hoard(megabytes: int) -> int:
    return len([b"x" * (1 << 20) for _ in range(megabytes)])


def hoard_in_children(megabytes: int) -> int:
    for _ in range(5):
        if os.fork() == 0:
            held = b"x" * (megabytes // 5 << 20)
            time.sleep(1)
            os._exit(not held)
    return megabytes if not any(os.wait()[1] for _ in range(5)) else time.sleep(1)


def write(path: str, megabytes: int = 0) -> None:
    Path(path).write_bytes(b"x" * (megabytes << 20))


def dial(port: int) -> str:
    socket.create_connection(("127.0.0.1", port), timeout=2).close()
    return "connected"


def spawn(count: int) -> int:
    for started in range(count):
        try:
            if os.fork() == 0:
                time.sleep(60)
                os._exit(0)
        except OSError:
            return started
    return count


def survey(path: str) -> dict:
    status = Path("/proc/self/status").read_text().split()
    return {
        "sees_path": Path(path).exists(),
        "planted": os.environ.get("PLANTED"),
        "uid": os.getuid(),
        "capabilities": int(status[status.index("CapEff:") + 1], 16),
    }


def litter() -> dict:
    processes = [path for path in Path("/proc").iterdir() if path.name.isdigit()]
    files = list(Path("/scratch").glob("left*"))
    found = {"visits": len(VISITS), "files": len(files), "strays": len(processes) - 2}
    VISITS.append(1)
    Path("/scratch/left").touch()
    spawn(1)
    return found


def crash() -> None:
    os._exit(7)


def flood(size: int) -> str:
    return "x" * size
