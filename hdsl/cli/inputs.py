"""What several commands do before their work."""

from collections.abc import Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from hdsl.cli.output import Output
from hdsl.diagnostics import InputError, read_source
from hdsl.wire.data import JsonObject, parse_json

if TYPE_CHECKING:
    from hdsl.api.settings import Settings
    from hdsl.compiler.harness import Harness

T = TypeVar("T")


def load(output: Output, file: Path) -> "Harness":
    from hdsl.compiler.harness import load_harness

    harness = load_harness(file)
    output.problems(warning for warning in harness.warnings if warning.code != "inactive")
    return harness


def prepare(output: Output, file: Path, flags: dict[str, Any]) -> "tuple[Harness, Settings]":
    from hdsl.api.settings import Settings
    from hdsl.cli.terminal import Terminal
    from hdsl.store.ledger import Allowance, Price

    harness = load(output, file)
    output.divert_prints()
    if "models" in flags:
        first, *others = dict.fromkeys(flags.pop("models")) or [None]
        limits = (flags.pop(f"max_{name}") for name in ("model_calls", "tokens", "cost", "time"))
        flags |= {"model": first, "other_models": others, "allowance": Allowance(*limits)}
        flags["prices"] = {model: Price(*amounts) for model, *amounts in flags["prices"]}
    return harness, Settings(**flags, progress=Terminal(output))


def read_object(path: Path | None) -> JsonObject:
    if path is None:
        return {}
    try:
        data = parse_json(read_source(path, megabytes=64).text.removeprefix("\ufeff"))
    except ValueError as error:
        raise InputError(f"{path}: not JSON: {error}") from None
    if not isinstance(data, dict):
        raise InputError(f"{path}: it must hold one JSON object")
    return data


def wait(work: Coroutine[Any, Any, T]) -> T:
    import asyncio

    return asyncio.run(work)
