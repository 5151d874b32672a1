"""What a stored run shows about its candidates and their edits."""

from collections import defaultdict
from dataclasses import dataclass

from hdsl.core.json import JsonObject
from hdsl.gate.replay import fired
from hdsl.lang.syntax.tree import TreePath, is_under, parse_path
from hdsl.store.runs import EpisodeKey, Run


@dataclass(frozen=True)
class LineageStep:
    """A candidate that was run on all the training tasks, and its nearest ancestor."""

    harness: str
    label: str
    edits: list[str]
    metrics: JsonObject
    parent: "LineageStep | None"

    def touches(self, place: TreePath) -> bool:
        paths = map(parse_path, self.edits)
        return any(is_under(path, place) or is_under(place, path) for path in paths)


class RunEvidence:
    """The verdicts and the lineage of a stored run, from which edits get their credit."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.keys: defaultdict[str, dict[str, EpisodeKey]] = defaultdict(dict)
        self.passed: dict[EpisodeKey, bool | None] = {}
        for key, grade in run.episodes():
            self.keys[key.harness].setdefault(key.task, key)
            self.passed[key] = grade.passed
        self._training = {key.task for key in self.passed} - run.held_out()
        self.lineage: list[LineageStep] = []
        for note in run.notes("candidate"):
            if any(step.harness == note["harness"] for step in self.lineage):
                continue
            edits, latest_first = set(note["edits"]), reversed(self.lineage)
            parent = min(latest_first, key=lambda step: len(edits ^ set(step.edits)), default=None)
            label = note["label"] or ""
            step = LineageStep(note["harness"], label, note["edits"], note["metrics"], parent)
            self.lineage.append(step)

    def flipped(self, before: str, after: str) -> tuple[list[str], list[str]]:
        """The training tasks that the second harness fixed, and those that it broke."""
        old, new = self.keys[before], self.keys[after]
        shared = sorted(old.keys() & new.keys() & self._training)
        verdicts = {task: (self.passed[old[task]], self.passed[new[task]]) for task in shared}
        fixed = [task for task, both in verdicts.items() if both == (False, True)]
        return fixed, [task for task, both in verdicts.items() if both == (True, False)]

    def of_edit(self, path: str) -> JsonObject:
        """Its effect on the training tasks. Those in `needed_by` failed without it."""
        place = parse_path(path)
        notes = (n for n in self._run.notes("needed") if is_under(place, parse_path(n["path"])))
        needing = {task for note in notes for task in note["by"]}
        return self._credit(place) | ({"needed_by": sorted(needing)} if needing else {})

    def _credit(self, place: TreePath) -> JsonObject:
        """A rule has the tasks where it fired. Any other edit shares those of its round."""
        steps = [step for step in self.lineage if step.touches(place)]
        if not steps or not (first := steps[0]).parent:
            return {"run": self._run.id}
        if place[0] in ("guardrails", "abstention") or "graph" in place:
            best = max(steps, key=lambda step: step.metrics["success"] or 0)
            fixed, broke = self.flipped(self.lineage[0].harness, best.harness)
            keys = self.keys[best.harness]
            fixed = [task for task in fixed if place[-1] in fired(self._run.trace(keys[task]))]
            broke = [task for task in broke if place[-1] in fired(self._run.trace(keys[task]))]
            if fixed or broke:
                return {"run": self._run.id, "fixed": fixed, "broke": broke, "credit": "fired"}
        fixed, broke = self.flipped(first.parent.harness, first.harness)
        return {"run": self._run.id, "fixed": fixed, "broke": broke, "credit": "round"}
