"""Lowers `action`: joins each `tool` block with the source that implements it."""

from collections.abc import Mapping
from pathlib import Path

from hdsl.compiler.fields import Fields
from hdsl.compiler.sources import Offer, python_source, schema_source
from hdsl.diagnostics import InputError, did_you_mean
from hdsl.plan import Tool
from hdsl.wire.messages import ABSTAIN

_READERS = {"python": python_source, "schema": schema_source}


def read_sources(action: Fields, folder: Path) -> dict[str, Offer | None]:
    """A source that cannot be read is None, so that its tools are not reported as well."""
    offers: dict[str, Offer | None] = {}
    for source in action.children("source"):
        name = source.block.name
        offers[name] = None
        for key, read in _READERS.items():
            try:
                if (file := source.get(key)) is not None:
                    offers[name] = read(name, file, folder)
            except InputError as error:
                action.context.report.error(source.span(key), "source", str(error))
    return offers


def lower_tools(action: Fields, offers: Mapping[str, Offer | None]) -> dict[str, Tool]:
    """Declares every tool before it reads any expression, since those name other tools."""
    blocks = list(action.children("tool"))
    homes = [_find_source(block, offers) for block in blocks]
    for block, home in zip(blocks, homes, strict=True):
        name = block.block.name
        action.context.schemas[name] = home.tools[name].parameters if home else {}
    lowered = (_lower_tool(block, home) for block, home in zip(blocks, homes, strict=True))
    return {tool.name: tool for tool in lowered if tool}


def _find_source(tool: Fields, offers: Mapping[str, Offer | None]) -> Offer | None:
    report, name, at = tool.context.report, tool.block.name, tool.block.name_span
    if (chosen := tool.get("from")) is not None:
        if chosen not in offers:
            report.unknown(tool.span("from"), "source", chosen, offers)
        offers = {chosen: offers.get(chosen)}
    homes = [offer for offer in offers.values() if offer and name in offer.tools]
    if name == ABSTAIN.name:
        report.error(at, "duplicate", f"`{name}` is a built-in tool")
    elif len(homes) > 1:
        sources = " and ".join(f"`{home.source.name}`" for home in homes)
        report.error(at, "ambiguous-tool", f"{sources} each have `{name}`", "add `from: SOURCE`")
    elif not homes and all(offers.values()):
        known = [other for offer in offers.values() if offer for other in offer.tools]
        help = did_you_mean(name, known) if offers else 'add `source NAME { python: "FILE.py" }`'
        report.error(at, "unknown-tool", f"unknown tool `{name}`: no source has it", help)
    return homes[0] if homes else None


def _lower_tool(tool: Fields, home: Offer | None) -> Tool | None:
    name, report = tool.block.name, tool.context.report
    effect, external, guidance = tool.get("effect"), tool.get("external"), tool.get("guidance")
    simulate = tool.get("simulate", about=[name])
    if external and not tool.has("simulate"):
        message = f"`{name}` is external and has no `simulate`, so it fails while probing"
        report.warn(tool.block.name_span, "not-simulated", message)
    if not home or not effect:
        return None
    if simulate and not external and home.source.code:
        message = "`simulate` is used only with `external: true`"
        report.warn(tool.span("simulate"), "unused", message)
    spec = home.tools[name]
    return Tool(
        name=name,
        source=home.source.name,
        description="\n\n".join(filter(None, (spec.description, guidance))),
        parameters=spec.parameters,
        effect=effect,
        external=external,
        simulate=simulate,
    )
