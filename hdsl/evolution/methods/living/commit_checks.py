"""The five gates that a repair or a state passes before Living-Harness commits it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from hdsl.core.text import counted
from hdsl.core.types import Example, ToolCall
from hdsl.edit.operators import Add, Remove, Set, apply_edits
from hdsl.evaluation.results import GradedEpisode
from hdsl.evaluation.tasks import Task
from hdsl.evolution.candidates import Candidate, RefusedError
from hdsl.evolution.engine import Engine
from hdsl.evolution.proposals import Proposal
from hdsl.gate.policy import Policy
from hdsl.gate.replay import moves
from hdsl.lang.expr.history import History
from hdsl.lang.plan import Memory, Plan, Repair, State
from hdsl.memory.procedure import is_in, shown_repairs
from hdsl.memory.retrieval import Retriever

MemoryEntry = Repair | State
_SAME_LESSON = 0.7


class CommitCheckError(RefusedError):
    """An entry failed one of the checks, which `gate` names."""

    def __init__(self, gate: str, cause: str) -> None:
        super().__init__(f"{cause} (the {gate} gate)")
        self.gate = gate


@dataclass(frozen=True)
class CommitChecks:
    """Decides whether an entry may join the current harness's memory."""

    engine: Engine
    current: Candidate
    episodes: Sequence[GradedEpisode]
    """Every one so far."""

    def pass_through(self, proposal: Proposal) -> list[Proposal]:
        """The edits that commit it. Raises `CommitCheckError`."""
        plan, entry = self._schema(proposal)
        self._scope(plan, entry)
        support = self._evidence(plan, entry)
        self._conflict(plan, entry)
        why = f"{proposal.why}; it bears on {counted(support, 'failed task')}"
        return self._merge(plan, entry, replace(proposal, why=why), support)

    def _schema(self, proposal: Proposal) -> tuple[Plan, MemoryEntry]:
        try:
            plan = self.engine.editor.extend(self.current, [proposal]).harness.plan
        except RefusedError as error:
            raise CommitCheckError("schema", str(error)) from None
        entry = entries(plan.memory).get(proposal.path)
        if not entry or not isinstance(proposal.edit, Add):
            raise CommitCheckError("schema", "it is not a new repair or state")
        return plan, entry

    def _scope(self, plan: Plan, entry: MemoryEntry) -> None:
        sop, kind = plan.memory.sop, type(entry).__name__.lower()
        families = {*sop.families, *(str(e.task.context.get("family")) for e in self.episodes)}
        if kind not in sop.learns:
            raise CommitCheckError("scope", f"the SOP learns no {kind}")
        if entry.family not in (None, *families):
            raise CommitCheckError("scope", f"there is no family `{entry.family}`")
        moves_to = entry.moves if isinstance(entry, State) else ()
        if sop.tools is not None and not sop.tools.issuperset(moves_to):
            raise CommitCheckError("scope", "the SOP leaves that tool alone")
        if isinstance(entry, State) and entry.enforce and not sop.enforce:
            raise CommitCheckError("scope", "the SOP enforces nothing")

    def _evidence(self, plan: Plan, entry: MemoryEntry) -> int:
        failed = [episode for episode in self.episodes if not episode.passed]
        if isinstance(entry, Repair) and entry.example:
            failed = [e for e in failed if _takes_same_writes(plan, entry.example, e.task)]
        groups = {e.task.group for e in failed if bears_on(plan, entry, e, astray=True)}
        if len(groups) < plan.memory.sop.evidence:
            raise CommitCheckError("evidence", f"it bears on {counted(len(groups), 'failed task')}")
        return len(groups)

    def _conflict(self, plan: Plan, entry: MemoryEntry) -> None:
        if not isinstance(entry, State) or entry.end == "abstain":
            return
        frozen = Policy(self.engine.start.harness.plan)
        rivals = [state for state in plan.memory.states if _demands_move(state) and state != entry]
        for history in (h for h, move in self._reachable(plan, rivals) if is_in(entry, h, move)):
            offered = {None, *(tool.name for tool in frozen.offered(history))}
            on_offer = (move for move in entry.moves or [None] if move in offered)
            if not any(frozen.may_allow(history, move) for move in on_offer):
                raise CommitCheckError("conflict", "the harness's own rules forbid that move there")
            for rival in rivals:
                differs = set(rival.moves or [""]).isdisjoint(entry.moves or [""])
                if differs and _demands_move(entry) and is_in(rival, history):
                    raise CommitCheckError("conflict", f"`{rival.name}` demands another move there")

    def _merge(
        self, plan: Plan, entry: MemoryEntry, proposal: Proposal, support: int
    ) -> list[Proposal]:
        """A narrower twin gives way to the entry, and the entry to any other twin."""
        own, memory = {p.path for p in self.current.proposals}, self.current.harness.plan.memory
        if isinstance(entry, Repair) and entry.example:
            _check_room(memory, entry)
        edits, reach = [proposal], self._reach(plan, entry)
        for path, other in entries(memory).items():
            if _are_twins(entry, other):
                its = self._reach(plan, other)
                if reach <= its or (isinstance(entry, Repair) and path not in own):
                    raise CommitCheckError("merge", f"`{other.name}` says as much")
                if path in own - {proposal.path} and (its < reach or isinstance(entry, Repair)):
                    edits.append(Proposal(path, Remove(path), "a wider entry takes its place"))
        if isinstance(entry, Repair) and not entry.example:  # Steps go by resemblance alone.
            path, confidence = (*proposal.path, "confidence"), f"{support / (support + 1):.2f}"
            start = self.engine.start.harness.document
            text, _ = apply_edits(start, [proposal.edit, Set(path, confidence)])
            block = text.find(proposal.path)
            assert block
            edits[0] = replace(proposal, edit=Add(proposal.path[:-1], text.source[block.span]))
        return edits

    def _reach(self, plan: Plan, entry: MemoryEntry) -> set[int]:
        """The recorded moments at which it would be in play."""
        moments = enumerate(moment for e in self.episodes for moment in moves(plan, e.trace))
        return {n for n, moment in moments if _is_in_play(plan, entry, *moment)}

    def _reachable(
        self, plan: Plan, enforced: Sequence[State]
    ) -> Iterator[tuple[History, ToolCall]]:
        """Each episode's moments, up to a move that those states would now prevent."""
        for episode in self.episodes:
            for history, move in moves(plan, episode.trace):
                yield history, move
                if any(is_in(s, history) and move.tool not in (*s.moves, s.end) for s in enforced):
                    break


def entries(memory: Memory) -> dict[tuple[str, ...], MemoryEntry]:
    repairs: dict[tuple[str, ...], MemoryEntry] = {("memory", r.name): r for r in memory.repairs}
    return repairs | {("memory", "graph", state.name): state for state in memory.states}


def bears_on(plan: Plan, entry: MemoryEntry, episode: GradedEpisode, *, astray: bool) -> bool:
    """Whether it is in play at some move. With `astray`, a state must call for another there."""
    wanted = (entry.moves or (entry.end,)) if astray and isinstance(entry, State) else ()
    played = moves(plan, episode.trace)
    return any(move.tool not in wanted and _is_in_play(plan, entry, h, move) for h, move in played)


def _demands_move(state: State) -> bool:
    """One with `before` only turns a call away, and leaves the other moves open."""
    return state.enforce and state.end != "abstain" and not state.before


def _takes_same_writes(plan: Plan, example: Example, task: Task) -> bool:
    """Worked steps are evidence of nothing in a task that needs other ones."""
    if task.must_abstain or task.expect.writes is None:
        return not task.must_abstain
    writes = (
        s.tool for s in example.steps if s.tool not in plan.tools or plan.tools[s.tool].writes
    )
    return sorted(writes) == sorted(write.tool for write in task.expect.writes)


def _check_room(memory: Memory, worked: Repair) -> None:
    """A route needs no more worked repairs than are shown at once."""

    def route(repair: Repair) -> list[str] | None:
        return [step.tool for step in repair.example.steps] if repair.example else None

    twins = [r for r in memory.repairs if (route(r), r.family) == (route(worked), worked.family)]
    if len(twins) >= memory.repairs_shown or worked.trigger in (twin.trigger for twin in twins):
        raise CommitCheckError("merge", "other repairs show as much")


def _is_in_play(plan: Plan, entry: MemoryEntry, history: History, move: ToolCall) -> bool:
    if isinstance(entry, State):
        return is_in(entry, history, move)
    calls = history.attempts(plan.tools, {})
    return entry in shown_repairs(plan.memory, history, (calls[-1].error if calls else "") or "")


def _are_twins(first: MemoryEntry, second: MemoryEntry) -> bool:
    if isinstance(first, State) and isinstance(second, State):
        is_same_move = (first.moves, first.end) == (second.moves, second.end)
        return is_same_move and first.enforce <= second.enforce
    if isinstance(first, Repair) and isinstance(second, Repair) and first.recovery:
        likeness = Retriever([first.recovery, second.recovery]).similarities(first.recovery)[1]
        return likeness >= _SAME_LESSON and first.family == second.family
    return False
