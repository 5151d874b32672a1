"""Reads tasks in Harbor's layout: folders with task.toml, instruction.md and tests/test.sh."""

import re
import tomllib
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path

from hdsl.core.errors import InputError
from hdsl.core.io import read_text
from hdsl.core.json import Json, JsonObject

_COMPOSE_FILES = ("docker-compose.yaml", "docker-compose.yml", "compose.yaml", "compose.yml")
_USUAL_SECONDS = 600
_CANARY = re.compile(r"\A(?:[ \t]*(?:<!--.*canary.*-->|#.*canary.*)[ \t\r]*\n)+", re.IGNORECASE)
"""These first lines mark a benchmark's files, and are not for the agent."""


def read_harbor(folder: Path, warn: Callable[[str], None]) -> Iterator[tuple[str, JsonObject]]:
    """Each task's place, and the task as a line of a task file would have it."""
    own = [folder] if (folder / "task.toml").exists() else []
    if not (homes := own or sorted(file.parent for file in folder.glob("*/task.toml"))):
        raise InputError(f"{folder}: neither it nor any folder in it has a task.toml")
    for home in homes:
        place = f"{home / 'task.toml'}:1"
        try:
            yield place, _task(home.absolute(), tomllib.loads(read_text(home / "task.toml")), warn)
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{home / 'task.toml'}: not TOML: {error}") from None


def _task(home: Path, config: JsonObject, warn: Callable[[str], None]) -> JsonObject:
    environment, verifier, notes = (
        _table(home, config, key) for key in ("environment", "verifier", "metadata")
    )
    if why := _obstacle(home, config, environment):
        raise InputError(f"{home}: hdsl cannot run the task `{home.name}`: {why}")
    if environment.get("env") or verifier.get("env"):
        warn(f"{home}: its `env` settings are left out, since they may name keys")
    if not (world := _image(environment, home / "environment")):
        raise InputError(f"{home}: it has no environment/Dockerfile, and names no `docker_image`")
    if (home / "environment").is_dir() and not (home / "environment/Dockerfile").exists():
        world["folder"] = str(home / "environment")
    expect = {"reward": str(home / "tests"), "time": verifier.get("timeout_sec", _USUAL_SECONDS)}
    if "environment" in verifier or verifier.get("environment_mode") == "separate":
        expect |= _image(_table(home, verifier, "environment"), home / "tests")
        expect["artifacts"] = _sources(config.get("artifacts", []))
    if "image" not in expect and not (home / "tests/test.sh").exists():
        raise InputError(f"{home}: it has no tests/test.sh")
    split = notes.get("split")
    return {
        "id": home.resolve().name,
        "request": _CANARY.sub("", read_text(home / "instruction.md")).strip(),
        "split": split if split in ("train", "validation", "test") else None,
        "world": world | {"workdir": environment.get("workdir")},
        "expect": expect,
    }


def _image(settings: JsonObject, folder: Path) -> JsonObject:
    """As in Harbor, a built image goes before the Dockerfile."""
    if image := settings.get("docker_image"):
        return {"image": image}
    return {"build": str(folder)} if (folder / "Dockerfile").exists() else {}


def _sources(artifacts: Json) -> Json:
    if not isinstance(artifacts, list):
        return artifacts
    return [each.get("source") if isinstance(each, dict) else each for each in artifacts]


def _table(home: Path, config: JsonObject, key: str) -> JsonObject:
    if not isinstance(table := config.get(key, {}), dict):
        raise InputError(f"{home / 'task.toml'}: `{key}` must be a table")
    return table


def _obstacle(home: Path, config: JsonObject, environment: JsonObject) -> str | None:
    for folder, name in product(("environment", "tests"), _COMPOSE_FILES):
        if (home / folder / name).exists():
            return f"it has several containers, in {folder}/{name}"
    if config.get("steps"):
        return "it has several steps"
    for key in ("mcp_servers", "healthcheck", "gpus", "tpu"):
        if environment.get(key):
            return f"its environment has `{key}`"
    if environment.get("os", "linux") != "linux":
        return "it needs another system than Linux"
    return None
