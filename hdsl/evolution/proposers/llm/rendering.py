"""Harnesses, edits and graded cases as a proposing model is shown them."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import zip_longest

from hdsl.core.notation import format_call, format_value
from hdsl.edit.operators import Add, Set
from hdsl.evaluation.grading import differences, unmatched_writes
from hdsl.events import Called
from hdsl.evolution.diagnosis import Case, diagnose
from hdsl.evolution.masking import mask_for_cases
from hdsl.evolution.proposals import Proposal
from hdsl.lang.compiler.harness import Harness
from hdsl.lang.syntax.tree import Block, format_path
from hdsl.logs.excerpts import CORE, DECISIVE, Excerpt, excerpt
from hdsl.logs.masking import TraceMask
from hdsl.logs.rendering import tool_forms
from hdsl.models.fitting import Forms, clippings, forms_of, line_clippings


def harness_sections(harness: Harness) -> dict[str, Forms]:
    libraries = "\n\n".join(library.source.text for library in harness.libraries)
    files = "\n\n".join(f"{format_path(path)}:\n{text}" for path, text in harness.included.items())
    return {
        "harness": partial(_harness_forms, harness),
        "libraries": clippings(libraries),
        "files": clippings(files),
        "tools": partial(tool_forms, harness.plan),
    }


def _harness_forms(harness: Harness) -> Iterator[str]:
    """One that is too long is shown by the names of its blocks, so that none is added twice."""
    yield from forms_of(line_clippings(harness.text.strip()))
    blocks = (node for _, node in harness.document.root.descendants() if isinstance(node, Block))
    named = (block for block in blocks if block.label and block.kind != "test")
    outline = ", ".join(f"{'locked ' if b.locked else ''}{b.kind} {b.label}" for b in named)
    yield from forms_of(clippings(f"[It is too long to show. Its named blocks:] {outline}"))


def latest_lines(lines: Sequence[str]) -> Iterator[str]:
    return ("\n".join(lines[first:]) for first in range(len(lines) + 1))


def edit(proposal: Proposal) -> str:
    match proposal.edit:
        case Add(text=text):
            return f"add {format_path(proposal.path)}: {text}"
        case Set(value=value):
            return f"set {format_path(proposal.path)}: {value}"
    return f"remove {format_path(proposal.path)}"


def case_excerpt(shown: Case) -> Excerpt:
    episode, trace = shown.latest, shown.latest.trace
    made = [(call.tool, call.args) for call in trace.calls]
    expected = shown.task.expect.model_dump(exclude_defaults=True, exclude={"grader"})
    mask = mask_for_cases(shown.plan, [shown])
    steps = excerpt(shown.plan, trace, mask, [] if episode.passed else _suspects(shown))
    grade = "pass" if episode.passed else f"FAIL: {'; '.join(_shortfalls(shown, mask))}"
    verdict = [f"expected: {format_value(mask.value(expected))}", f"grade: {grade}"]
    lines = []
    skipped = (
        c for c in shown.probed_reads if c.verdict == "allowed" and (c.tool, c.args) not in made
    )
    for call in skipped:
        args, result, error = mask.value([call.args, call.result, call.error])
        gives = format_value(result) if call.succeeded else f"error {format_value(error)}"
        lines.append(f"not called: {format_call(call.tool, args)} would give {gives}")
    return steps.with_steps(verdict, CORE).with_steps(lines, DECISIVE)


def _suspects(shown: Case) -> list[Called]:
    """The writes that the task does not want, and the first call that no pass of it made."""
    trace = shown.latest.trace
    unwanted = unmatched_writes(shown.task.expect, trace, shown.plan)[1]
    passes = [episode.trace for episode in shown.episodes if episode.passed]
    good = [(call.tool, call.args) for each in passes for call in each.calls]
    departures = [call for call in trace.calls if passes and (call.tool, call.args) not in good]
    return [*unwanted, *departures[:1]]


def _shortfalls(shown: Case, mask: TraceMask) -> list[str]:
    """Those about the state quote values without their keys, so they are found again, masked."""
    episode, expect = shown.latest, shown.task.expect
    of_state = [text for text in episode.shortfalls if text.startswith("state")]
    others = [mask.text(text) for text in episode.shortfalls if text not in of_state]
    if mask and of_state:
        expected, found = mask.value([expect.state, shown.task.final_state(episode.trace)])
        again = list(differences(expected, found, ("state",), expect.unordered))
        of_state = again or ["the state differs in a masked value"]
    return [*others, *of_state]


def overview(cases: Sequence[Case]) -> str:
    failed = sum(bool(each.symptoms) for each in cases)
    symptoms = (f"- {count} {symptom.value}" for symptom, count in diagnose(cases).most_common())
    return "\n".join([f"{failed} of {len(cases)} training tasks fail.", *symptoms])


def varied_failures(cases: Sequence[Case], count: int, rng: random.Random) -> list[Case]:
    """Each kind of failure gets a place before any gets two."""
    kinds = defaultdict(list)
    for each in (each for each in rng.sample(cases, len(cases)) if each.symptoms):
        write = each.first_write
        kinds[each.symptoms, write and write.tool].append(each)
    return [each for row in zip_longest(*kinds.values()) for each in row if each][:count]
