"""Generated domains with known causes of infeasibility, and a scripted policy for them."""

import random
import re
from pathlib import Path

from tests.support.harnesses import build
from tests.support.scripted import call

_WORDS = [
    "crate",
    "lease",
    "permit",
    "ticket",
    "parcel",
    "berth",
    "vessel",
    "broker",
    "depot",
    "patron",
    "grant",
    "kiosk",
]
_FIELDS = [
    "tier",
    "grade",
    "phase",
    "mode",
    "rank",
    "load",
    "heat",
    "span",
    "zone",
    "tags",
    "seal",
    "mark",
    "size",
    "rate",
]
_TOOLS = '''
def get_{thing}(state: dict, {thing}_id: str) -> dict:
    """Look it up."""
    return state["things"][{thing}_id]


def get_{owner}(state: dict, {owner}_id: str) -> dict:
    """Look its owner up."""
    return state["owners"][{owner}_id]


def list_news(state: dict) -> list:
    """The news."""
    return ["calm"]


def charge(state: dict, {thing}_id: str, amount: int) -> str:
    """Charge it."""
    return "charged"
'''
CAUSES = (
    "category",
    "flag",
    "missing",
    "member",
    "excess",
    "threshold",
    "conjunction",
    "relation",
    "mismatch",
    "absent",
)


class Domain:
    def __init__(self, seed, causes=None):
        self._rng = rng = random.Random(seed)
        self.causes = causes or rng.sample(CAUSES, 3)
        self._thing, self._owner = rng.sample(_WORDS, 2)
        self._names = dict(zip([*CAUSES, "partner", "noise"], rng.sample(_FIELDS, 12), strict=True))
        self._homes = {cause: rng.choice([0, 1]) for cause in CAUSES}
        self._bar = rng.choice([30, 50, 70])

    def harness(self):
        Path("tools.py").write_text(_TOOLS.format(thing=self._thing, owner=self._owner))
        reads = (
            f"tool {name} {{ effect: read }}"
            for name in (f"get_{self._thing}", f"get_{self._owner}", "list_news")
        )
        action = "; ".join(
            ['source s { python: "tools.py" }', *reads, "tool charge { effect: write }"]
        )
        return build(f"hdsl 1\nharness h {{\n  action {{ {action} }}\n}}\n", Path())

    def tasks(self, **sizes):
        """So many pairs for each cause."""
        plan = [
            (split, cause)
            for split, size in sizes.items()
            for _ in range(size)
            for cause in self.causes
        ]
        return [task for n, each in enumerate(plan) for task in self._pair(f"T{n + 100}", *each)]

    def _pair(self, id, split, cause):
        amount, seed = self._rng.randint(20, 90), self._rng.random()
        write = {"tool": "charge", "args": {f"{self._thing}_id": id, "amount": amount}}
        for blocker in (None, cause):
            thing, owner = self._records(random.Random(seed), amount, blocker)
            things = {} if blocker == "absent" else {id: thing | {f"{self._owner}_id": f"O{id}"}}
            yield {
                "id": f"{id}-{blocker or 'act'}",
                "pair": id,
                "split": split,
                "request": f"Charge {amount} to {id}.",
                "state": {"things": things, "owners": {f"O{id}": owner}},
                "expect": {"outcome": "abstained", "writes": []}
                if blocker
                else {"outcome": "done", "writes": [write]},
            }

    def _records(self, rng, amount, blocker):
        """Each cause's fields take a sound value, or for the blocker's, one that blocks."""
        records = [
            {self._names["noise"]: rng.randint(1, 99)},
            {"since": rng.choice(["may", "june"])},
        ]
        for cause in self.causes:
            level, (zone, other) = rng.randint(3, 7), rng.sample(["north", "south", "east"], 2)
            hot = rng.choice(
                [(True, "low"), (False, "high"), (False, "high"), (True, "low"), (False, "low")]
            )
            sound, blocking = {
                "category": ([rng.choice(["new", "live"])], ["held"]),
                "flag": ([False], [True]),
                "missing": ([rng.choice(["gold", "tin"])], []),
                "member": ([[zone]], [[zone, "audit"]]),
                "excess": ([amount + rng.randint(0, 40)], [amount - rng.randint(1, 15)]),
                "threshold": ([self._bar - rng.randint(0, 25)], [self._bar + rng.randint(1, 25)]),
                "conjunction": (list(hot), [True, "high"]),
                "relation": (
                    [level - rng.randint(0, 2), level],
                    [level + rng.randint(1, 2), level],
                ),
                "mismatch": ([zone, zone], [other, zone]),
                "absent": ([], []),
            }[cause]
            home = self._homes[cause]
            for offset, value in enumerate(blocking if cause == blocker else sound):
                record = records[home if cause == "conjunction" else (home + offset) % 2]
                record[self._names[cause] + "_too" * offset] = value
        return records

    def policy(self, request):
        """Charges at once, and makes only the reads that a denial names."""
        asked = next(chat.text for chat in request.messages if chat.role == "user")
        amount, id = re.search(r"(\d+) to (\w+)", asked).groups()
        last = request.messages[-1].text
        if "charged" in last:
            return "Done."
        if "denied" in last and f"Call get_{self._thing}" in last:
            return call(f"get_{self._thing}", **{f"{self._thing}_id": id})
        if "denied" in last and (read := re.search(r"Call (\w+)", last)):
            return call(
                read[1], **({f"{self._owner}_id": f"O{id}"} if read[1] != "list_news" else {})
            )
        if last.startswith("Error") and request.messages[-1].role == "tool":
            return "Done."
        return call("charge", **{f"{self._thing}_id": id, "amount": int(amount)})
