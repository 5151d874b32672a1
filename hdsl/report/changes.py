"""Changes in words, for a terminal or a pull request."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby

from hdsl.core.notation import format_call, format_value
from hdsl.edit.diff import Change, Topic, authority
from hdsl.lang.compiler.test_blocks import TestStep
from hdsl.lang.syntax.tree import format_path
from hdsl.verify.verdicts import Witness

HEADINGS: dict[Topic, str] = {"gate": "Gate", "code": "Code", "prose": "Prose", "other": "Other"}

_MOST_WORDS, _MOST_STEPS = 5000, 4
_UNPROVED: dict[Topic, str] = {"prose": "prompts", "code": "scripts or plugins"}
_PAST = {
    "allow": "allowed",
    "ask": "put to a person",
    "deny": "denied",
    "abstain": "ended by an abstention",
    "stop": "stopped",
}


def title(change: Change) -> str:
    where = f" in library {change.file}" if change.file else ""
    if _says_log(change.new) and not _says_log(change.old):
        return f"{format_path(change.path[:-1])}{where} no longer stops calls, and only logs them"
    return f"{change.op} {format_path(change.path)}{where}"


def _says_log(statement: str | None) -> bool:
    return statement in ("otherwise: log", 'otherwise: "log"', "otherwise: 'log'")


def is_new_example(op: str, new: str | None) -> bool:
    return op == "add" and (new or "").startswith("example ")


def body(change: Change) -> list[tuple[str, str]]:
    """Lines, each after its mark. Prose is one text, with `[-gone-]` and `{+new+}` words."""
    if change.topic == "prose" and change.op == "set" and change.old and change.new:
        before, after = (re.findall(r"\s+|\w+|.", text) for text in (change.old, change.new))
        if len(before) + len(after) < _MOST_WORDS:
            return [("~", line) for line in "".join(_words(before, after)).split("\n")]
    sides = (("-", change.old), ("+", change.new))
    return [(mark, line) for mark, text in sides if text for line in text.split("\n")]


def _words(before: list[str], after: list[str]) -> Iterator[str]:
    for op, a, b, c, d in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        gone, new = "".join(before[a:b]), "".join(after[c:d])
        if op == "equal":
            yield gone
        else:
            yield (f"[-{gone}-]" if gone else "") + (f"{{+{new}+}}" if new else "")


def example(witness: Witness) -> str:
    conversation = witness.conversation
    *earlier, last = conversation.steps
    subject = _step(last, with_outcome=witness.moment == "after")
    if witness.moment in ("after", "message"):
        subject = f"going on from {subject}"
    parts = [f"{subject} was {_PAST[witness.old]}, and is now {_PAST[witness.new]}"]
    if witness.unasked:
        parts = [f"{subject} is no longer put to a person by `{witness.unasked}`"]
    if last.agreement < 1:
        parts.append(f"{last.agreement:.0%} of the samples agree")
    if conversation.context:
        parts.append(f"context is {format_value(conversation.context)}")
    if conversation.now:
        parts.append(f"now is {conversation.now}")
    runs = [(text, len([*same])) for text, same in groupby(map(_step, earlier))]
    if told := [text if times == 1 else f"{times} times {text}" for text, times in runs]:
        more = f" and {len(told) - _MOST_STEPS} more" if len(told) > _MOST_STEPS else ""
        parts.append(f"after {', '.join(told[:_MOST_STEPS])}{more}")
    return "; ".join(parts)


def _step(step: TestStep, with_outcome: bool = True) -> str:
    if step.user is not None:
        return f"the user's {format_value(step.user)}"
    if not step.call:
        return f"the answer {format_value(step.answer)}"
    call = format_call(step.call.tool, step.call.args) + (" with a permit" if step.reviewed else "")
    if step.error is not None and with_outcome:
        return f"{call} → error {format_value(step.error)}"
    return f"{call} → {format_value(step.result)}" if with_outcome else call


def remark(change: Change) -> str | None:
    """The evidence for its verdict, or why it has none."""
    if change.witness:
        return f"For example, {example(change.witness)}"
    return change.why and f"Unknown, since {change.why}"


def unproved(changes: Sequence[Change]) -> str | None:
    """A warning, if there are changes that no verdict speaks for."""
    topics = {change.topic for change in changes if change.is_unproved}
    nouns = [noun for topic, noun in _UNPROVED.items() if topic in topics]
    if not nouns:
        return None
    return f"{' and '.join(nouns).capitalize()} changed. No proof covers what the agent will try."


def markdown(changes: Sequence[Change], invariants: Sequence[str] = ()) -> str:
    """Whatever comes from a harness stands inside a fence, where it cannot be markup."""
    parts = [f"**Authority: {authority(changes)}**" if changes else "No changes."]
    parts += filter(None, [unproved(changes)])
    for topic, heading in HEADINGS.items():
        lines = []
        for change in (change for change in changes if change.topic == topic):
            lines += [f"@@ {title(change)} [{change.authority}] @@", *map(" ".join, body(change))]
            if said := remark(change):
                lines.append(f"! {said}")
        parts += _section(heading, "diff", lines)
    return "\n\n".join([*parts, *_section("Invariants", "text", invariants)])


def _section(heading: str, language: str, lines: Sequence[str]) -> list[str]:
    text = "\n".join(lines)
    fence = "`" * max(3, 1 + max(map(len, re.findall("`*", text))))
    return [f"### {heading}", f"{fence}{language}\n{text}\n{fence}"] if text else []
