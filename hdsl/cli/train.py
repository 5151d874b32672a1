"""The commands that change the model: dataset, train sft and train grpo."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from hdsl.api import counted, store_flag
from hdsl.cli import options
from hdsl.cli.help import group
from hdsl.cli.options import option, switch
from hdsl.cli.output import Output, command

_POSITIVE = click.FloatRange(0, 100, min_open=True)
_adapter = options.output_folder("A new folder for the adapter.", required=True)


@command
@options.harness
@options.destination("target", "The JSON Lines file to write.", required=True)
@option(
    "--form",
    "For TRL, which is the default; for hosted fine-tuning; or in compact calls.",
    click.Choice(["chat", "openai", "local"]),
    default="chat",
)
@options.store
def dataset(output: Output, file: Path, target: Path, form: str, store: Path) -> None:
    """Write a fine-tuning dataset from the training episodes that this harness has passed.

    Example: hdsl dataset support.hdsl -o steps.jsonl
    """
    from hdsl.api.train import dataset

    made = dataset(file, target, form, store, output)
    examples, episodes = counted(made.examples, "example"), counted(made.episodes, "episode")
    output.line(f"Wrote {examples} from {episodes} to {target}.")
    output.document(made._asdict())


@command
@options.harness
@_adapter
@option("--model NAME", "local:REPO, or a checkpoint's or an adapter's folder.")
@option("--epochs N", "Default: 2.", options.COUNT)
@option("--batch N", "Episodes in a step. Default: 4.", options.COUNT)
@option("--rate NUMBER", "The learning rate. Default: 0.001.", _POSITIVE)
@options.seed
@switch("--resume", "Go on from the checkpoint in that folder.")
@options.store
def sft(output: Output, file: Path, folder: Path, **flags: Any) -> None:
    """Train a LoRA adapter on the training episodes that this harness has passed.

    Example: hdsl train sft support.hdsl -o tuned --model local:HuggingFaceTB/SmolLM2-135M-Instruct
    """
    from hdsl.api.train import sft

    done = sft(file, folder, progress=output, **flags)
    output.line(f"Trained on {done.episodes} episodes. Run it with --model local:{folder}")
    output.document(done._asdict() | {"adapter": folder})


@command
@options.harness
@options.tasks
@_adapter
@option("--updates N", "Default: 100.", options.COUNT)
@option("--batch N", "Tasks in an update. Default: 4.", options.COUNT)
@option("--group N", "Rollouts of each task. Default: 8.", click.IntRange(2))
@option("--rate NUMBER", "The learning rate. Default: 0.0001.", _POSITIVE)
@option("--kl NUMBER", "The KL penalty against --model. Default: 0.01.", click.FloatRange(0, 100))
@options.seed
@options.sandboxed
def grpo(output: Output, file: Path, tasks: Path, folder: Path, **flags: Any) -> None:
    """Train a LoRA adapter on rewards, from rollouts of the training tasks in the sandbox.

    Example: hdsl train grpo support.hdsl --tasks tasks.jsonl -o better --model local:tuned
    """
    from hdsl.api.train import grpo

    updates, summary = grpo(file, tasks, folder, progress=output, **flags)
    report = f"hdsl report {summary.run}{store_flag(flags['store'])}"
    output.line(f"Run it with --model local:{folder}. `{report}` has the curves.")
    output.document({"adapter": folder, "updates": updates} | asdict(summary))


train = group("train", "Train a policy under a harness.", sft, grpo)
