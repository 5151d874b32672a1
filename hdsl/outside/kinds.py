"""How each coding agent is found on the host, and started in a sandbox."""

import json
import platform
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from hdsl.core.errors import InfrastructureError
from hdsl.core.file_tree import Files
from hdsl.core.frames import MODEL_PORT
from hdsl.sandbox import portable_python

ADDRESS = f"http://127.0.0.1:{MODEL_PORT}"
MOUNT = "/opt/hdsl-agent"

_CODEX_SETTINGS = f"""\
model = "gpt-5.5"  # The name chooses Codex's prompt and tools, and not the model.
model_provider = "hdsl"
check_for_update_on_startup = false
chatgpt_base_url = "{ADDRESS}/chatgpt/"
web_search = "disabled"
cli_auth_credentials_store = "file"
allow_login_shell = false
analytics.enabled = false
feedback.enabled = false
otel = {{ exporter = "none", metrics_exporter = "none", trace_exporter = "none" }}
model_providers.hdsl = {{ name = "hdsl", base_url = "{ADDRESS}/v1", wire_api = "responses" }}
features = {{ apps = false, plugins = false, remote_plugin = false, daemon_auto_start = false }}
"""
_OPENCODE_SETTINGS = {
    "model": "hdsl/model",
    "small_model": "hdsl/model",
    "enabled_providers": ["hdsl"],
    "provider": {
        "hdsl": {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{ADDRESS}/v1", "apiKey": "none"},
            "models": {"model": {"tool_call": True, "limit": {"context": 200_000, "output": 8192}}},
        }
    },
    "permission": {"external_directory": "allow"},
    "share": "disabled",
    **dict.fromkeys(("autoupdate", "lsp", "formatter", "snapshot"), False),
}
_START_MINI = (
    "import runpy, sys; sys.path[:0] = ['.mini', sys.argv.pop(1)]; "
    "runpy.run_module('minisweagent.run.mini', run_name='__main__')"
)


Mounts = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class AgentLaunch:
    """How to start an agent on one request."""

    command: tuple[str, ...]
    variables: dict[str, str] = field(default_factory=dict)
    home: Files = field(default_factory=dict)
    mounts: Mounts = ()
    """Its own installation, if that comes from the host."""


def _codex(request: str, folder: str) -> AgentLaunch:
    program, mounts = "codex", Mounts()
    if native := _native("codex", "**/vendor/*/bin/codex"):
        is_packaged = native.parent.parent.parent.name == "vendor"  # With `rg` beside it.
        program, mounts = _mounted(native, native.parent.parent if is_packaged else native)
    flags = "--dangerously-bypass-approvals-and-sandbox", "--dangerously-bypass-hook-trust"
    settings = f'{_CODEX_SETTINGS}projects.{json.dumps(folder)}.trust_level = "trusted"\n'
    command = (program, "exec", "--skip-git-repo-check", *flags, "--", request)
    return AgentLaunch(command, {}, {".codex/config.toml": settings}, mounts)


def _opencode(request: str, folder: str) -> AgentLaunch:
    program, mounts = "opencode", Mounts()
    if native := _native("opencode", "**/opencode-linux-*/bin/opencode"):
        program, mounts = _mounted(native, native)
    parts = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
    variables = {f"OPENCODE_DISABLE_{part}": "1" for part in parts}
    variables |= {"npm_config_registry": ADDRESS, "npm_config_fetch_retries": "0"}
    variables["OPENCODE_CONFIG_CONTENT"] = json.dumps(_OPENCODE_SETTINGS)
    # As an argument, the request would reach the model in quotes.
    run = f'exec {program} run --title hdsl < "$HOME/.request"'
    return AgentLaunch(("/bin/sh", "-c", run), variables, {".request": request}, mounts)


def _mini(request: str, folder: str) -> AgentLaunch:
    start, mounts = ("python3", "-P", "-c", _START_MINI, ""), Mounts()
    if packages := _mini_packages():
        start = (portable_python.PROGRAM, "-I", "-c", _START_MINI, MOUNT)
        python = str(portable_python.portable_python())
        mounts = (str(packages), MOUNT), (python, portable_python.MOUNT)
    settings = (
        *("mini.yaml", "agent.cost_limit=0", "model.model_name=openai/model"),
        *("model.cost_tracking=ignore_errors", f"model.model_kwargs.api_base={ADDRESS}/v1"),
    )
    gated = "--environment-class=hdsl_gate.GatedEnvironment", "--agent-class=hdsl_gate.GatedAgent"
    flags = (*(f"--config={each}" for each in settings), *gated, "--yolo", "--exit-immediately")
    variables = dict.fromkeys(("MSWEA_CONFIGURED", "LITELLM_LOCAL_MODEL_COST_MAP"), "True")
    return AgentLaunch((*start, *flags, f"--task={request}"), variables, {}, mounts)


LAUNCHERS: dict[str, Callable[[str, str], AgentLaunch]] = {
    "codex": _codex,
    "opencode": _opencode,
    "mini": _mini,
}
"""Each takes the request and the working folder. An agent that the host lacks is the image's."""


def _on_host(name: str) -> Path | None:
    found = shutil.which(name) if platform.system() == "Linux" else None
    return Path(found).resolve() if found else None


def _native(name: str, pattern: str) -> Path | None:
    return (found := _on_host(name)) and _native_of(found, pattern)


@cache
def _native_of(program: Path, pattern: str) -> Path:
    """npm puts a script on the path, which starts a native program in a package nearby."""
    with program.open("rb") as file:
        if file.read(4) == b"\x7fELF":
            return program
    packages = next((folder for folder in program.parents if folder.name == "node_modules"), None)
    if packages and (found := list(packages.glob(pattern))):
        return min(found, key=lambda path: len(str(path)))
    raise InfrastructureError(f"{program} is a script, and no native program was found beside it")


def _mounted(program: Path, root: Path) -> tuple[str, Mounts]:
    place = f"{MOUNT}/{root.name}"
    return str(place / program.relative_to(root)), ((str(root), place),)


def _mini_packages() -> Path | None:
    if not (script := _on_host("mini")):
        return None
    packages = script.parent.parent / "lib" / portable_python.VERSIONED / "site-packages"
    if not (packages / "minisweagent").is_dir():
        needed = f"a virtual environment of {portable_python.VERSIONED}, which hdsl runs on"
        raise InfrastructureError(f"{script} cannot go into a sandbox; install it in {needed}")
    return packages
