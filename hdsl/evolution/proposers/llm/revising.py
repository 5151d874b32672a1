"""Tries drafted guards on logs, and shows a model the good calls that they would stop."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

from hdsl.core.notation import format_call
from hdsl.events import Called
from hdsl.evolution.proposals import Proposal
from hdsl.evolution.proposer import ProposalContext
from hdsl.evolution.proposers.llm.proposer import write_edits
from hdsl.gate.masked_history import mask_of, masked_history
from hdsl.gate.policy import Policy
from hdsl.gate.replay import Log, judge, session_after
from hdsl.lang.plan import Plan
from hdsl.logs.excerpts import LONGEST_STEP
from hdsl.logs.rendering import history_lines, numbered
from hdsl.models.fitting import Forms, forms_of, line_clippings

_GROUPS_SHOWN, _LINES_SHOWN = 3, 16
_SLIPS = 0.5
"""Labels have mistakes, so a guard may stop this many good calls for each bad one."""


@dataclass
class GuardRecord:
    """What one guard would have stopped."""

    calls: int = 0
    bad: int = 0
    good: int = 0
    false_alarms: dict[str, str] = field(default_factory=dict)
    """One from each of a few groups, as a model is shown it."""

    @property
    def is_contradicted(self) -> bool:
        return self.good > _SLIPS * self.bad


def try_guards(plan: Plan, logs: Iterable[Log]) -> dict[str, GuardRecord]:
    """With no labels, the calls of an episode that passed are good."""
    records, policy = defaultdict[str, GuardRecord](GuardRecord), Policy(plan)
    for log in logs:
        for judged in (each for each in judge(policy, log) if each.call is not None):
            is_good = log.labels.get(judged.call or 0) if log.labels else log.passed
            for name in judged.before.rules:
                (record := records[name]).calls += 1
                if not (isinstance(judged.event, Called) and judged.event.succeeded):
                    continue
                record.bad += is_good is False
                record.good += bool(is_good)
                shown = record.false_alarms
                if is_good and log.group not in shown and len(shown) < _GROUPS_SHOWN:
                    shown[log.group] = _story(
                        plan, log, judged.place, judged.event, judged.before.say
                    )
    return records


def _story(plan: Plan, log: Log, place: int, call: Called, say: str) -> str:
    history = session_after(plan, log, log.events[:place]).history
    lines = history_lines(masked_history(history), LONGEST_STEP)
    stopped = format_call(call.tool, mask_of(history).value(call.args))
    ending = [f"stopped: {stopped}", f"the gate said: {' '.join(say.split())}"]
    return "\n".join([*lines[:-_LINES_SHOWN][:1], *lines[-_LINES_SHOWN:], *ending])


async def revise_guards(
    context: ProposalContext, policy: str, records: Mapping[str, GuardRecord]
) -> list[Proposal]:
    """Edits to the guards of `records`, and to no other."""
    evidence: dict[str, Forms] = {"policy": policy}
    evidence["false_alarms"] = partial(_false_alarm_forms, records)
    edits = await write_edits("revise", context, evidence, ["guard"])
    return [edit for edit in edits if edit.path[1] in records]


def _false_alarm_forms(records: Mapping[str, GuardRecord]) -> Iterator[str]:
    """Fewer for each guard, then with shorter lines, and then for fewer guards."""

    def text(guards: int, alarms: int) -> str:
        return "\n\n".join(
            f"# {name}: it stops {record.good} good calls and {record.bad} bad ones\n\n"
            + numbered("Good call", islice(record.false_alarms.values(), alarms))
            for name, record in islice(records.items(), guards)
        )

    for alarms in range(_GROUPS_SHOWN, 1, -1):
        yield text(len(records), alarms)
    for guards in range(len(records), 0, -1):
        yield from forms_of(line_clippings(text(guards, 1)))
