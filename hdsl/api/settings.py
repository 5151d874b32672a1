"""How a job is to be run, apart from what its harness says."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from hdsl.api.loading import STORE
from hdsl.api.registry import SANDBOXES
from hdsl.api.validation import checked
from hdsl.core.progress import LOGGED, Progress
from hdsl.lang.plan import Api
from hdsl.models.model import Model
from hdsl.store.budget import RunBudget


@dataclass(frozen=True)
class Settings:
    """The options that jobs share, under the names of their flags."""

    model: str | Model | None = None
    base_url: str | None = None
    api: Api | None = None
    key_env: str | None = None
    """Empty for no key at all."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Sent with every request to the server, and never stored."""
    user_model: str | Model | None = None
    proposer_model: str | Model | None = None
    proposer_base_url: str | None = None
    proposer_api: Api | None = None
    proposer_key_env: str | None = None
    proposer_context: PositiveInt | None = None
    """In tokens, for a server that does not tell."""
    sandbox: object = None
    """A name or a class. None runs an episode's tools for real, and is `auto` for a probe."""
    trust_code: bool = False
    """Lets scripts and plugins run unconfined, where the tools do."""
    grader_network: bool = False
    """Lets graders and tests, and nothing else, use the network."""
    jobs: PositiveInt | None = None
    executor: Literal["local", "ray"] = "local"
    other_models: Sequence[str | Model] = ()
    """For a probe to compare with the first."""
    max_model_calls: NonNegativeInt | None = None
    max_tokens: NonNegativeInt | None = None
    max_cost: NonNegativeFloat | None = None
    max_time: NonNegativeFloat | None = None
    prices: Mapping[str, Annotated[tuple[float, ...], Field(min_length=2, max_length=4)]] = field(
        default_factory=dict
    )
    """For a million tokens in, and out; and optionally read from the cache, and written to it."""
    resume: bool = False
    max_trials: PositiveInt | None = None
    """Of each validation task. Like a budget, it may be raised for a resumed run."""
    store: Path = STORE
    ephemeral: bool = False
    """Neither reads nor writes `store`. It is what `store=None` means."""
    masked: bool = False
    """Stores and logs an episode of `run`, `chat` or `serve` with its redactions applied."""
    shadow: bool = False
    """Lets every call and answer of such an episode through, and stores the gate's objections."""
    progress: Progress = LOGGED

    @property
    def budget(self) -> RunBudget:
        return RunBudget(self.max_model_calls, self.max_tokens, self.max_cost, self.max_time)


def read_settings(options: Mapping[str, Any]) -> Settings:
    if options.get("store", STORE) is None:
        options = {**options, "ephemeral": True}
    settings = Settings(**checked(Settings, options))
    if settings.sandbox not in (None, "auto", *SANDBOXES.built_in):
        SANDBOXES.find(settings.sandbox)
    return settings
