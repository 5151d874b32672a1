"""Guards against writing with an id that nobody gave."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from hdsl.core.text import counted
from hdsl.evaluation.results import GradedEpisode
from hdsl.events import Called
from hdsl.evolution.diagnosis import Case
from hdsl.evolution.proposals import EditBuilder, Proposal, format_access, format_tools
from hdsl.evolution.proposers.rules.search.features import is_id_argument
from hdsl.gate.replay import histories
from hdsl.lang.plan import Plan
from hdsl.lang.syntax.printer import quote

_FEWEST_WITNESSES = 2


def grounded_ids(builder: EditBuilder, cases: Sequence[Case]) -> Iterator[Proposal]:
    """For an argument that was said or read in every pass, and was not in some failures."""
    witnesses, blamed = defaultdict(set), defaultdict(set)
    ruled_out = set[tuple[str, str]]()
    for case in cases:
        for episode in (e for e in case.episodes if e.passed or e is case.latest):
            for place, is_given in _ids(builder.plan, episode):
                if episode.passed and is_given:
                    witnesses[place].add(case.task.group)
                elif episode.passed:
                    ruled_out.add(place)
                elif is_given is False:
                    blamed[place].add(case.task.group)
    tools_of = defaultdict(list)
    for tool, name in sorted(blamed.keys() - ruled_out):
        if len(witnesses[tool, name]) >= _FEWEST_WITNESSES:
            tools_of[name].append(tool)
    for name, tools in tools_of.items():
        groups = {group for tool in tools for group in blamed[tool, name]}
        why = f"{counted(len(groups), 'failed episode')} used a {name} that nobody gave"
        yield from grounding_guard(builder, tools, name, why)


def grounding_guard(
    builder: EditBuilder, tools: Sequence[str], name: str, why: str
) -> Iterator[Proposal]:
    require = f"mentioned({format_access('args', name)})"
    existing = [rule for rule in builder.plan.rules if rule.require == builder.formula(require)]
    if open_tools := [tool for tool in tools if not any(tool in rule.tools for rule in existing)]:
        say = quote(f"Use a {name} from the request or from a result.")
        fields = {"on": format_tools(open_tools), "require": require, "say": say}
        yield builder.block("guardrails", "guard", f"real {name}", fields, why)


def _ids(plan: Plan, episode: GradedEpisode) -> Iterator[tuple[tuple[str, str], bool | None]]:
    """For each required argument of each write, whether it was given. None if it is no id."""
    for history, event in histories(plan, episode.trace):
        if isinstance(event, Called) and _counts(plan, event, episode):
            for name in plan.tools[event.tool].required:
                value = event.args.get(name)
                given = history.mentions.holds(value) if is_id_argument(name, value) else None
                yield (event.tool, name), given


def _counts(plan: Plan, call: Called, episode: GradedEpisode) -> bool:
    """A write that failed counts only where the agent did not recover."""
    is_write = call.tool in plan.tools and plan.tools[call.tool].writes
    return is_write and call.verdict == "allowed" and (call.succeeded or not episode.passed)
