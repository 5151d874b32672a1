"""Puts a search together: its settings, its method, its proposer and its engine."""

from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple, get_args, get_type_hints

from hdsl.api.conformance import unwrapped
from hdsl.api.jobs import Job
from hdsl.api.loading import parse_paths
from hdsl.api.registry import METHODS, PROPOSERS, name_of
from hdsl.api.settings import Settings, read_settings
from hdsl.api.validation import checked, option_names
from hdsl.core.errors import InputError
from hdsl.core.json import JsonObject
from hdsl.core.python.to_json import as_json
from hdsl.evaluation.tasks import Task
from hdsl.evolution.config import SearchConfig
from hdsl.evolution.engine import Engine
from hdsl.evolution.method import Method
from hdsl.evolution.proposer import Roles
from hdsl.evolution.proposers.rules.proposer import RuleProposer, WithRules


class MethodOption(NamedTuple):
    """An option of a built-in method, which has a flag of its own."""

    method: str
    name: str
    default: object
    help: str


def built_in_options() -> list[MethodOption]:
    found = []
    for method in METHODS.built_in:
        hints = get_type_hints(kind := METHODS.find(method), include_extras=True)
        for name in option_names(kind):
            help = get_args(hints[name])[1].description
            found.append(MethodOption(method, name, getattr(kind, name), help))
    return found


def read_search(options: dict[str, Any]) -> tuple[SearchConfig, Settings]:
    own = {each.name: options.pop(each.name, None) for each in fields(SearchConfig)}
    settings = read_settings(options)
    if settings.proposer_model and own["proposer"] == "induce":
        raise InputError("--proposer induce uses no model; leave it out, or say --proposer both")
    server = settings.proposer_base_url, settings.proposer_key_env, settings.proposer_api
    if any(server) and not settings.proposer_model:
        flags = "--proposer-api, --proposer-base-url and --proposer-key-env"
        raise InputError(f"{flags} need --proposer-model")
    own["proposer"] = own["proposer"] or ("model" if settings.proposer_model else None)
    own["may_loosen"] = parse_paths(own["may_loosen"] or ())
    return SearchConfig(**checked(SearchConfig, own)), settings


def load_method(config: SearchConfig) -> Method:
    kind, options = METHODS.find(config.method), dict(config.method_options)
    if options and not isinstance(kind, type):
        help = f"set {', '.join(options)} on it, or give its class"
        raise InputError(f"the method `{name_of(config.method)}` is an instance; {help}")
    for name in (name for name in options if name not in option_names(kind)):
        owners = (option.method for option in built_in_options() if option.name == name)
        if owner := next(owners, None):
            raise InputError(f"--{name} is for --method {owner}")
    if "rounds" in option_names(kind):
        options.setdefault("rounds", config.rounds)
    method: Method = METHODS.load(config.method, **checked(kind, options))
    return method


def load_proposer(config: SearchConfig) -> Roles:
    proposer: Roles = PROPOSERS.load(config.proposer)
    return proposer if isinstance(unwrapped(proposer), RuleProposer) else WithRules(proposer)


def identity(config: SearchConfig, method: Method | None = None) -> JsonObject:
    """What a resumed run must have in common with the first. A folder may have moved."""
    found = vars(config) | {"method": name_of(config.method), "proposer": name_of(config.proposer)}
    del found["method_options"]
    for name in option_names(type(unwrapped(method))):
        if not isinstance(value := getattr(method, name), Path):
            found[f"the method's {name}" if name in found else name] = as_json(value)
    return found


def open_engine(job: Job, tasks: list[Task], config: SearchConfig) -> Engine:
    training = [task for task in tasks if task.split == "train"]
    client = job.context.client(config.seed)
    return Engine(job.arms[0], training, job.prober, config, client, job.context.open_model)
