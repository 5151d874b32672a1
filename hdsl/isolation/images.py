"""Finds or builds the image that containers run."""

import io
import platform
import sys
import tempfile
from collections.abc import Callable

from docker import DockerClient
from docker.errors import APIError, BuildError

from hdsl.diagnostics import InfrastructureError
from hdsl.isolation import interpreter
from hdsl.plan import digest
from hdsl.resources import bundled

REPOSITORY = "hdsl-sandbox"
_BASE = f"python:{sys.version_info.major}.{sys.version_info.minor}-slim"


def ensure_image(client: DockerClient, tell: Callable[[str], None]) -> str:
    """Tags name the content, so an image is built once and never goes stale."""
    built, imported = (
        _built_tag(_BASE),
        f"{REPOSITORY}:host-{digest(sys.version + str(interpreter.executable()))}",
    )
    for tag in (built, imported):
        if client.images.list(tag):
            return tag
    try:
        tell(f"Building the sandbox image from {_BASE}.")
        return build_image(client, _BASE)
    except (BuildError, APIError) as error:
        if platform.system() != "Linux":
            raise InfrastructureError(f"cannot build the sandbox image: {error}") from None
    tell(f"{_BASE} cannot be pulled; making the image from this machine's Python instead.")
    _import_interpreter(client, imported)
    return imported


def build_image(client: DockerClient, base: str) -> str:
    recipe, tag = io.BytesIO(bundled("sandbox/Dockerfile").read_bytes()), _built_tag(base)
    client.images.build(
        fileobj=recipe, tag=tag, buildargs={"BASE": base}, forcerm=True, use_config_proxy=False
    )
    return tag


def _built_tag(base: str) -> str:
    return f"{REPOSITORY}:{digest(base + bundled('sandbox/Dockerfile').read_text('utf-8'))}"


def _import_interpreter(client: DockerClient, tag: str) -> None:
    with tempfile.NamedTemporaryFile(suffix=".tar") as archive:
        interpreter.pack(archive)
        archive.flush()
        repository, version = tag.split(":")
        client.api.import_image_from_file(archive.name, repository, version)
