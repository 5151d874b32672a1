"""The roles that methods consult, as a model plays them."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import get_args

from hdsl.core.json import Json, JsonObject
from hdsl.evolution.honoured import honours
from hdsl.evolution.masking import mask_for_context
from hdsl.evolution.proposals import Proposal
from hdsl.evolution.proposer import (
    Composition,
    EditTrial,
    FailureAttribution,
    HarnessPart,
    Mark,
    ProposalContext,
)
from hdsl.evolution.proposers.llm import rendering
from hdsl.evolution.proposers.llm.edit_parser import EditParser, edit_schema, kinds_in
from hdsl.evolution.proposers.llm.episodes import MORE, EpisodeCatalogue, beside_passes, each_alone
from hdsl.evolution.proposers.llm.language import reference_forms
from hdsl.evolution.proposers.rules.procedure import family
from hdsl.evolution.proposers.rules.proposer import RuleProposer
from hdsl.evolution.proposers.rules.read_probing import with_probed_reads
from hdsl.lang.compiler.file_edits import open_files
from hdsl.lang.compiler.schemas import record
from hdsl.logs.excerpts import CORE, Excerpt, excerpt
from hdsl.logs.rendering import numbered, numbered_forms, tool_forms
from hdsl.models.fitting import Forms, clippings, forms_of, line_clippings
from hdsl.models.structured import TEXT, StructuredPrompt, listing

_FAILURES_SHOWN, _FAILURES_BLAMED, _EARLIER_SHOWN, _SETBACKS_SHOWN = 12, 24, 4, 20
FOLLOW_UPS = 2


async def write_edits(
    role: str,
    context: ProposalContext,
    evidence: Mapping[str, Forms],
    kinds: Sequence[str],
    given: Sequence[Proposal] = (),
    episodes: EpisodeCatalogue | None = None,
) -> list[Proposal]:
    """`given` are another proposer's, and come first. The model may ask for more `episodes`."""
    harness = context.harness
    has_open_files = bool(open_files(harness.document))
    kinds = [k for k in kinds if honours(harness.plan, k) and (has_open_files or k != "file_edit")]
    if not kinds:
        return list(given)
    standing = list[Proposal]()
    for proposal in given:
        if not context.validate([*standing, proposal]):
            standing.append(proposal)
    mask, parser = mask_for_context(context), EditParser(context, edit_schema(kinds), standing)
    schema = record(diagnosis=TEXT, edits=listing(parser.schema))
    if episodes:
        schema["properties"]["more"] = MORE
    reference = partial(reference_forms, schema, kinds)
    shown = rendering.harness_sections(harness)
    shown |= {tag: _masked(forms, mask.authored) for tag, forms in evidence.items()}
    setbacks = [mask.text(text) for text in context.rejected_edits[-_SETBACKS_SHOWN:]]
    shown["setbacks"] = partial(rendering.latest_lines, setbacks)
    replies = list[JsonObject]()

    async def review(reply: Json) -> list[str]:
        if isinstance(reply, dict):
            replies.append(reply)
            if episodes and reply.get("more") and "edits" not in reply:
                return []
        return [mask.authored(problem) for problem in parser.review(reply)]

    for left in range(FOLLOW_UPS, -1, -1):
        proposed = "\n\n".join(map(rendering.edit, [*standing, *parser.accepted]))
        shown["already_proposed"] = clippings(mask.text(proposed))
        count = {"follow_ups_left": str(left)} if episodes else {}
        replies.clear()
        await context.client.ask(StructuredPrompt(role, shown | count, schema, reference), review)
        if not episodes or not sum(episodes.request(reply.get("more")) for reply in replies):
            break
        shown["your_diagnosis_so_far"] = clippings(str(replies[0].get("diagnosis", "")))
        shown["requested"] = _masked(episodes.requested_forms, mask.authored)
    return [*given, *parser.accepted]


def _masked(forms: Forms, masking: Callable[[str], str]) -> Forms:
    return lambda: map(masking, forms_of(forms))


class LlmProposer(RuleProposer):
    """A model plays each role. Where it gives no verdict, the rules do."""

    _with_rules = False

    async def propose(self, context: ProposalContext) -> list[Proposal]:
        given = await super().propose(context) if self._with_rules else []
        cases = await with_probed_reads(context)
        failures = rendering.varied_failures(cases, _FAILURES_SHOWN, context.rng)
        episodes = beside_passes(cases, failures)
        evidence: dict[str, Forms] = {
            "overview": rendering.overview(cases),
            "episodes": episodes.forms,
            "brief": clippings(context.brief.text),
        }
        kinds = kinds_in(context.brief.sections)
        return await write_edits("propose", context, evidence, kinds, given, episodes)

    async def extract(self, context: ProposalContext) -> list[Proposal]:
        given = await super().extract(context) if self._with_rules else []
        *earlier, case = await with_probed_reads(context)
        group, kind = case.task.group, family(case)
        kin = sorted(earlier, key=lambda other: (other.task.group == group, family(other) == kind))
        episodes = beside_passes([case, *reversed(kin)], [case])
        episodes.episodes[0].title += f"; it has just failed; family: {kind or 'none'}"
        episodes.show_too(list(reversed(kin))[:_EARLIER_SHOWN])
        evidence: dict[str, Forms] = {"sop": context.brief.text, "episodes": episodes.forms}
        kinds = context.harness.plan.memory.sop.learns
        return await write_edits("extract", context, evidence, kinds, given, episodes)

    async def vary(self, context: ProposalContext) -> list[Proposal]:
        given = await super().vary(context) if self._with_rules else []
        plan = context.harness.plan
        attempts = each_alone("Attempt", [excerpt(plan, trace) for trace in context.attempts])
        evidence: dict[str, Forms] = {
            "attempts": attempts.forms,
            "experience": clippings(context.brief.text),
            "scope": context.brief.scope or "",
        }
        return await write_edits("vary", context, evidence, kinds_in(()), given, attempts)

    async def attribute(self, context: ProposalContext) -> list[FailureAttribution]:
        faults = {fault.task: fault for fault in await super().attribute(context)}
        if failures := rendering.varied_failures(context.cases, _FAILURES_BLAMED, context.rng):
            shown = rendering.harness_sections(context.harness)
            shown["failures"] = _masked(
                each_alone("Failure", failures).forms, mask_for_context(context).authored
            )
            part = {"enum": list(get_args(HarnessPart))}
            schema = record(
                faults=listing(record(failure=_position(failures), cause=TEXT, part=part))
            )
            reply = await context.client.ask(StructuredPrompt("attribute", shown, schema))
            for found in reply["faults"] if reply else ():
                task = failures[int(found["failure"]) - 1].task.id
                faults[task] = FailureAttribution(task, found["part"], found["cause"])
        return list(faults.values())

    async def compose(self, context: ProposalContext, trials: Sequence[EditTrial]) -> Composition:
        harness, before = context.harness, context.attempts
        edits = list(dict.fromkeys(p for trial in trials for p in trial.proposals))
        plan = harness.plan
        probes = []
        for trial in trials:
            heading = f"with edits {[edits.index(p) + 1 for p in trial.proposals]}"
            probes.append(Excerpt(((heading, CORE), *excerpt(plan, trial.trace).steps)))
        shown = rendering.harness_sections(harness)
        shown["before"] = partial(numbered_forms, "Attempt", [excerpt(plan, t) for t in before])
        shown["edits"] = line_clippings(numbered("Edit", map(rendering.edit, edits)))
        shown["probes"] = partial(numbered_forms, "Probe", probes)
        mark = {"enum": list(get_args(Mark))}
        verdict = record(edit=_position(edits), mark=mark, keep={"type": "boolean"})
        schema = record(differences=TEXT, verdicts=listing(verdict), applies=TEXT, lesson=TEXT)
        if not (reply := await context.client.ask(StructuredPrompt("compose", shown, schema))):
            return await super().compose(context, trials)
        verdicts = {edits[int(each["edit"]) - 1]: each for each in reply["verdicts"]}
        marks = {edit: each["mark"] for edit, each in verdicts.items()}
        kept = [edit for edit in edits if verdicts.get(edit, {}).get("keep")]
        return Composition(marks, kept, reply["applies"], reply["lesson"])

    async def judge(self, context: ProposalContext) -> int:
        harness, traces = context.harness, context.attempts
        stories = [excerpt(harness.plan, trace, anonymous=True) for trace in traces]
        if len(distinct := list(dict.fromkeys(stories))) == 1:
            return 0
        role = "\n\n".join(repr(section.text) for section in harness.plan.sections)
        shown: dict[str, Forms] = {
            "role": clippings(role),
            "tools": partial(tool_forms, harness.plan),
            "outputs": partial(numbered_forms, "Output", distinct),
        }
        schema = record(reasons=TEXT, best=_position(distinct))
        if reply := await context.client.ask(StructuredPrompt("judge", shown, schema)):
            return stories.index(distinct[int(reply["best"]) - 1])
        return await super().judge(context)


class CombinedProposer(LlmProposer):
    """The rules propose first, and the model adds to that."""

    _with_rules = True


def _position(items: Sequence[object]) -> JsonObject:
    return {"type": "integer", "minimum": 1, "maximum": len(items)}
