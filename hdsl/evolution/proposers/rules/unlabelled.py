"""Edits against the anomalies of one episode, and which of them to keep, all without a label."""

from collections.abc import Iterator, Sequence
from functools import partial
from statistics import fmean

from hdsl.evolution.proposals import EditBuilder, Proposal, format_tools
from hdsl.evolution.proposer import Composition, EditTrial, Mark, ProposalContext
from hdsl.evolution.proposers.rules.anomalies import (
    Anomaly,
    AnomalyKind,
    behaviour_key,
    find_anomalies,
)
from hdsl.evolution.proposers.rules.grounding import grounding_guard
from hdsl.evolution.proposers.rules.lookups import keyed_lookups
from hdsl.evolution.proposers.rules.ordering_rules import lookup_guard, tool_first
from hdsl.evolution.proposers.rules.repeats import no_repeated_read, no_repeated_write
from hdsl.evolution.proposers.rules.warning_signs import RECORD, Precedents, WarningSign
from hdsl.evolution.proposers.rules.wording import QUESTION, cues
from hdsl.gate.replay import fired
from hdsl.lang.plan import Plan
from hdsl.lang.syntax.printer import quote
from hdsl.lang.syntax.tree import format_name


def propose(context: ProposalContext) -> list[Proposal]:
    builder, trace = EditBuilder(context.harness), context.attempts[0]
    found = find_anomalies(builder.plan, trace, Precedents(builder.plan, context.precedents))
    if context.brief.scope == "knowledge":
        signs = dict.fromkeys(anomaly.sign for anomaly in found if anomaly.sign)
        telling = (anomaly for anomaly in found if not _is_knock_on(builder.plan, anomaly, found))
        errors = [edit for anomaly in telling for edit in _edits_from_errors(builder, anomaly)]
        return [*errors, *(_rule_from_sign(builder, sign) for sign in signs)]
    proposals = (each for anomaly in found for each in _edits_from_conduct(builder, anomaly))
    return list({proposal.edit: proposal for proposal in proposals}.values())


def _edits_from_conduct(builder: EditBuilder, anomaly: Anomaly) -> Iterator[Proposal]:
    """Guards on how the agent goes about a task."""
    plan, why = builder.plan, f"the agent {anomaly.kind.value}"
    writes = [name for name, tool in plan.tools.items() if tool.writes]
    match anomaly.kind:
        case AnomalyKind.IDLE:
            yield from tool_first(builder, why)
        case AnomalyKind.REPEATED if anomaly.tool in writes:
            yield from no_repeated_write(builder, writes, why)
        case AnomalyKind.REPEATED:
            yield from no_repeated_read(builder, [anomaly.tool], why)
        case AnomalyKind.BLIND:
            lookup = keyed_lookups(plan, anomaly.tool)[0]
            served = [write for write in writes if lookup in keyed_lookups(plan, write)]
            yield from lookup_guard(builder, lookup, served, why)
        case AnomalyKind.INVENTED:
            yield from grounding_guard(builder, [anomaly.tool], anomaly.detail, why)
        case AnomalyKind.OFF_TOPIC:
            yield from _only_if_asked(builder, why)
        case AnomalyKind.UNFINISHED:
            yield from _change_first(builder, why)


def _only_if_asked(builder: EditBuilder, why: str) -> Iterator[Proposal]:
    """Guards against a write that the user has no word for, when they have one for another."""
    patterns = {tool: "|".join(sorted(own)) for tool, own in cues(builder.plan).items() if own}
    fitting = [f"(tool == {quote(tool)} and {_is_said(own)})" for tool, own in patterns.items()]
    require = " or ".join([*fitting, f"not {_is_said('|'.join(patterns.values()))}"])
    if len(patterns) > 1 and not builder.already_requires(require):
        say = quote("The request is for something else. Use the tool that it asks for.")
        fields = {"on": format_tools(patterns), "require": require, "say": say}
        yield builder.block("guardrails", "guard", "only what was asked", fields, why)


def _change_first(builder: EditBuilder, why: str) -> Iterator[Proposal]:
    """Guards against an answer before any write, where the request names one."""
    words = "|".join(sorted(set().union(*cues(builder.plan).values())))
    require = "len(attempts(writes())) > 0"
    if not builder.already_requires(require):
        named = quote(rf"(?i)\b(?:{words})")
        when = f"matches(request, {named}) and not matches(request, {quote(QUESTION)})"
        say = quote("Make the change that was asked for, or abstain if it cannot be made.")
        fields = {"when": when, "require": require, "say": say}
        yield builder.block("guardrails", "answer", "change first", fields, why)


def _is_said(pattern: str) -> str:
    anywhere = quote(rf"(?i)\b(?:{pattern})")
    return f"any(matches(message.text, {anywhere}) for message in messages)"


def _rule_from_sign(builder: EditBuilder, sign: WarningSign) -> Proposal:
    condition = sign.condition
    fields = {
        "before": format_tools(sign.writes),
        f"let {RECORD}": f"last({sign.lookup.query}).result",
        "when": condition.text,
        "reason": condition.reason,
        "say": quote(f"I cannot do this, because {condition.words}."),
    }
    why = f"the agent {AnomalyKind.UNWISE.value}"
    return builder.block("abstention", "rule", condition.name, fields, why)


def _is_knock_on(plan: Plan, anomaly: Anomaly, found: Sequence[Anomaly]) -> bool:
    """An error tells nothing new of the world if the id was made up, or its lookup had failed."""
    if anomaly.kind is not AnomalyKind.IGNORED:
        return False
    is_write = plan.tools[anomaly.tool].writes
    reads = [lookup.read for lookup in keyed_lookups(plan, anomaly.tool) if is_write]
    causes = [(AnomalyKind.INVENTED, anomaly.tool), *((AnomalyKind.IGNORED, r) for r in reads)]
    return any((other.kind, other.tool) in causes for other in found)


def _edits_from_errors(builder: EditBuilder, anomaly: Anomaly) -> Iterator[Proposal]:
    """Rules that record what a tool's error said about the world."""
    tool, detail, why = anomaly.tool, anomaly.detail, f"the agent {anomaly.kind.value}"
    if anomaly.kind is AnomalyKind.STUCK:
        say = quote(f"Call {detail} first.")
        fields = {"on": format_name(tool), "require": f"seen({format_name(detail)})", "say": say}
        yield builder.block("guardrails", "guard", f"{detail} before {tool}", fields, why)
    if anomaly.kind is AnomalyKind.IGNORED:
        when, name = "error != null", f"{tool} failed"
        if detail.isidentifier():
            name += f" with {detail}"
            when += f" and startswith(error, {quote(detail)})"
        lookups = keyed_lookups(builder.plan, tool) if builder.plan.tools[tool].writes else []
        watched = format_tools([*(lookup.read for lookup in lookups), tool])
        say = quote(f"I cannot do this, because {tool} failed.")
        fields = {"after": watched, "when": when, "reason": "tool_failure", "say": say}
        yield builder.block("abstention", "rule", name, fields, why)


def compose(context: ProposalContext, trials: Sequence[EditTrial]) -> Composition:
    """Marks each edit with its effect, and keeps those of the trials that left fewer anomalies."""
    plan, before = context.harness.plan, context.attempts
    anomalies_in = partial(find_anomalies, plan, precedents=Precedents(plan, context.precedents))
    earlier = [anomalies_in(trace) for trace in before]
    marks: dict[Proposal, Mark] = {}
    kept: list[Proposal] = []
    for trial in trials:
        gain, fired_rules = _gain(earlier, anomalies_in(trial.trace)), fired(trial.trace)
        is_same = behaviour_key(trial.trace) == behaviour_key(before[0])
        for proposal in trial.proposals:
            # A rule that never fired may still have hidden a tool, so its effect is unknown.
            is_cause = len(trial.proposals) == 1 or bool(fired_rules.intersection(proposal.path))
            mark: Mark = "no effect" if is_same else "confounded"
            if gain and is_cause and not is_same:
                mark = "helped" if gain > 0 else "hurt"
            marks.setdefault(proposal, mark)
        if gain > 0 and not is_same:
            kept += trial.proposals
    found = earlier[0]
    errors = dict.fromkeys(f"{a.kind.value} ({a.tool})" if a.tool else a.kind.value for a in found)
    names = dict.fromkeys(" ".join(proposal.path[1:]).replace("_", " ") for proposal in kept)
    applies, lesson = f"The agent {'; '.join(errors)}.", f"Add: {'; '.join(names)}."
    return Composition(marks, list(dict.fromkeys(kept)), applies, lesson)


def _gain(before: Sequence[Sequence[Anomaly]], after: Sequence[Anomaly]) -> float:
    """How many fewer anomalies it has. Trading one for another counts half, as progress, unless
    the agent now hits a limit or does nothing."""
    old, new = set(before[0]), set(after)
    fewer = fmean(map(len, before)) - len(new)
    has_stalled = any(each.kind in (AnomalyKind.STOPPED, AnomalyKind.IDLE) for each in new - old)
    return fewer or (0.5 if old - new and not has_stalled else 0.0)
