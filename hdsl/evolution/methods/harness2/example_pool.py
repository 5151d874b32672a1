"""The worked examples and skills among a library's lessons, and which of them a request needs."""

from collections import Counter
from collections.abc import Iterable

from hdsl.core.types import Example
from hdsl.evolution.candidates import Editor, RefusedError
from hdsl.evolution.leakage import MOST_EXAMPLES
from hdsl.evolution.proposals import Proposal
from hdsl.evolution.proposers.rules.worked import PREFERRED
from hdsl.lang.plan import Plan
from hdsl.memory.retrieval import relevant, terms


def is_worked_example(proposal: Proposal) -> bool:
    """One that was drawn from an attempt. Those that a proposer writes are ordinary edits."""
    return proposal.why == PREFERRED and proposal.path[0] == "memory"


class ExamplePool:
    """A few examples for each kind of request, in different wordings, and the kind's skill."""

    def __init__(self, editor: Editor) -> None:
        self._editor, self._plan = editor, editor.start.harness.plan
        self._examples: dict[Proposal, Example] = {}
        self._skills: dict[Proposal, list[Proposal]] = {}
        """By the example that they came with."""

    def add(self, proposals: Iterable[Proposal]) -> list[Proposal]:
        """Gives those that it took. A skill comes in only beside an example."""
        offered, taken = [p for p in proposals if p.why == PREFERRED], []
        for proposal in filter(is_worked_example, offered):
            plan = self._plan_with(proposal) or self._plan
            new = [example for example in plan.examples if example not in self._plan.examples]
            if new and self._has_room_for(new[0]):
                skills = [p for p in offered if not is_worked_example(p) and self._plan_with(p)]
                self._examples[proposal], self._skills[proposal] = new[0], skills
                taken += [proposal, *skills]
        return list(dict.fromkeys(taken))

    def examples_for(self, request: str) -> list[Proposal]:
        """The nearest, apart from its own, which would only show that the model can copy."""
        others = [p for p, example in self._examples.items() if example.request != request]
        texts = [self._examples[proposal].request for proposal in others]
        nearest = [others[n] for n in relevant(texts, request, self._plan.shots)]
        # Even an example of other work shows how to take values from a request.
        return list(dict.fromkeys([*nearest, *others]))[: self._plan.shots]

    def skills_for(self, request: str) -> list[Proposal]:
        texts = [example.request for example in self._examples.values()]
        return [s for n in relevant(texts, request, 1) for s in list(self._skills.values())[n]]

    def examples(self) -> list[Proposal]:
        """If there is not room for all, every kind gets one before any gets two."""
        seen, ranks = Counter[object](), {}
        for proposal, example in self._examples.items():
            seen[kind := self._kind(example)] += 1
            ranks[proposal] = seen[kind]
        room = max(0, MOST_EXAMPLES - len(self._plan.examples))
        kept = sorted(ranks, key=ranks.__getitem__)[:room]
        return sorted(kept, key=lambda proposal: proposal.path)

    def _has_room_for(self, new: Example) -> bool:
        """A kind gets a prompt's worth, and then as many again that are worded in new ways."""
        known = [*self._plan.examples, *self._examples.values()]
        kin = [example for example in known if self._kind(example) == self._kind(new)]
        if any(example.request == new.request for example in known):
            return False
        is_novel = all(terms(example.request) != terms(new.request) for example in kin)
        return len(kin) < self._plan.shots * (2 if is_novel else 1)

    def _kind(self, example: Example) -> tuple[str, ...]:
        tools = self._plan.tools
        return tuple(s.tool for s in example.steps if s.tool not in tools or tools[s.tool].writes)

    def _plan_with(self, proposal: Proposal) -> Plan | None:
        """None if the edit is refused, as a skill is for an agent that loads none."""
        try:
            return self._editor.extend(self._editor.start, [proposal]).harness.plan
        except RefusedError:
            return None
