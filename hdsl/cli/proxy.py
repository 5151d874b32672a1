"""The command that stands between an agent and its model."""

from typing import Any

import click

from hdsl.cli import options
from hdsl.cli.options import option
from hdsl.cli.output import Output, plain_command


@plain_command
@options.harness
@option("--base-url URL", "The model's server.", required=True)
@option("--port N", "Default: 8787. 0 takes a free one.", click.IntRange(0, 65535), default=8787)
@options.listening
@option("--key-env NAME", "The variable with the server's key. Default: each agent sends its own.")
@options.context
@options.store
@option("--log", "Add each conversation to this JSON Lines log.", options.TARGET)
@options.shadow
def proxy(output: Output, **flags: Any) -> None:
    """Put a harness between any agent and its model. The agent changes only its base URL.

    It speaks Chat Completions, Responses and Anthropic's Messages, streamed or not.

    Example: hdsl proxy support.hdsl --base-url https://api.openai.com/v1 --port 8787
    """
    from hdsl.api.proxy import proxy

    proxy(progress=output, **flags)
