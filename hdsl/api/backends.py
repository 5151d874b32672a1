"""Chooses a model and a sandbox. Each back end is imported only when it is chosen."""

import os
from typing import Literal

from hdsl.api.settings import SandboxChoice, Settings
from hdsl.diagnostics import InfrastructureError, InputError
from hdsl.isolation.guest import GuestPool, Sandbox
from hdsl.models.model import Model
from hdsl.plan import Api, Limits
from hdsl.probe.progress import Progress

LOCAL = "local:"


def open_model(name: str | None, settings: Settings, api: Api) -> Model:
    if not name:
        raise InputError(
            "no model is named; pass --model NAME (with --base-url for your own server), "
            "or --model local:HuggingFaceTB/SmolLM2-135M-Instruct to try one on this machine"
        )
    if name.startswith(LOCAL):
        return _open_local(name, settings.progress)
    from hdsl.models.endpoint import OPENAI, Endpoint

    url = settings.base_url or os.environ.get("OPENAI_BASE_URL")
    key = os.environ.get(settings.key_env or "OPENAI_API_KEY")
    if settings.key_env and not key:
        raise InputError(f"the environment variable {settings.key_env} is not set")
    if not url and not key:
        raise InputError(
            f"`{name}` needs OPENAI_API_KEY for OpenAI, or --base-url for another server"
        )
    return Endpoint(name, url or OPENAI, key and key.strip(), settings.api or api)


def _open_local(name: str, progress: Progress) -> Model:
    try:
        from hdsl.models.local.engine import LocalModel
        from hdsl.models.local.weights import find_weights
    except ImportError as error:
        help = "install it with: pip install 'hdsl[local]'"
        raise InfrastructureError(f"{name} needs the extra `local` ({error}); {help}") from None
    return LocalModel(name, find_weights(name.removeprefix(LOCAL), progress.tell))


async def open_sandbox(choice: SandboxChoice, limits: Limits, progress: Progress) -> GuestPool:
    """A pool that has been shown to start a guest. Nothing falls back to running unconfined."""
    if choice != "auto":
        return await _proven(_sandbox(choice, progress), limits)
    try:
        return await _proven(_sandbox("docker", progress), limits)
    except InfrastructureError as no_docker:
        progress.tell(f"Docker is not available ({no_docker}); using the jail instead.")
        try:
            return await _proven(_sandbox("jail", progress), limits)
        except InfrastructureError as no_jail:
            raise InfrastructureError(
                f"there is no sandbox to run in. Docker: {no_docker}. Jail: {no_jail}. "
                "Start Docker, or allow unprivileged user namespaces"
            ) from None


def _sandbox(choice: Literal["docker", "jail"], progress: Progress) -> Sandbox:
    if choice == "docker":
        from hdsl.isolation.containers import Docker

        return Docker(progress.tell)
    from hdsl.isolation.jail import Jail

    return Jail()


async def _proven(sandbox: Sandbox, limits: Limits) -> GuestPool:
    pool = GuestPool(sandbox)
    async with pool.lease("world", limits):
        return pool
