"""Prints the server tickets as JSON lines, each once where it can be done and once where not, and
then questions and tickets that ask for two things."""

import json
import sys
from collections import Counter
from copy import deepcopy
from dataclasses import dataclass
from random import Random

ZONES = ("dublin", "frankfurt", "oregon", "sydney", "tokyo")
ROLES = ("api", "build", "cache", "db", "mail", "web")
SYSTEMS = ("debian", "ubuntu", "windows")
JOBS = ("backup", "patching", "restore", "snapshot")
DISKS = (20, 40, 60, 80, 120, 160, 200, 250, 320, 400, 500, 640)

# Why a ticket is turned down, the tool it asks for, and its count in each of SPLITS.
SPLITS = ("train", "validation", "test")
QUOTAS = (
    ("powered_off", "reboot_server", (3, 1, 4)),
    ("would_shrink", "grow_disk", (4, 2, 4)),
    ("already_there", "migrate_server", (3, 1, 4)),
    ("protected", "delete_server", (3, 1, 4)),
    ("job_running", "reboot_server", (1, 0, 1)),
    ("job_running", "grow_disk", (1, 1, 1)),
    ("job_running", "migrate_server", (1, 0, 1)),
    ("job_running", "delete_server", (1, 1, 1)),
    ("other_team", "reboot_server", (1, 0, 1)),
    ("other_team", "grow_disk", (0, 0, 1)),
    ("other_team", "migrate_server", (1, 1, 1)),
    ("other_team", "delete_server", (1, 0, 1)),
)
# How many questions each of SPLITS has, and as many double tickets.
SINGLES = (3, 1, 4)
QUESTIONS = (
    ("zone", "Which zone is {server} in?"),
    ("os", "What system does {server} run?"),
    ("disk_gb", "How many GB does {server} have?"),
)
DOUBLES = (
    ("reboot_server", "reboot_server"),
    ("grow_disk", "migrate_server"),
    ("reboot_server", "delete_server"),
)


@dataclass(frozen=True)
class Wording:
    """Ways to ask for one tool; `held_out` ones are kept from training."""

    common: tuple[str, ...]
    held_out: tuple[str, ...]

    def nth(self, split: str, n: int) -> str:
        options = self.common if split == "train" else self.held_out + self.common
        return options[n % len(options)]


WORDINGS = {
    "reboot_server": Wording(
        ("Reboot {server}.", "Please restart server {server}.", "{server} needs a reboot."),
        ("Would you restart {server} now?", "Give server {server} a quick reboot."),
    ),
    "grow_disk": Wording(
        (
            "Grow the disk of {server} to {size_gb} GB.",
            "Please increase the disk on {server} to {size_gb} GB.",
            "Server {server} needs its disk enlarged to {size_gb} GB.",
        ),
        (
            "Can you expand the storage on {server} to {size_gb} GB?",
            "We want a bigger disk, {size_gb} GB in total, on {server}.",
        ),
    ),
    "migrate_server": Wording(
        (
            "Migrate {server} to {zone}.",
            "Please move server {server} to the {zone} zone.",
            "{server} has to move to {zone}.",
        ),
        ("Could you relocate {server} to {zone}?", "Zone {zone} is where {server} should move."),
    ),
    "delete_server": Wording(
        (
            "Delete {server}.",
            "Please remove server {server}.",
            "We no longer use {server}, so delete it.",
        ),
        ("Can you tear down {server}?", "Server {server} is obsolete and should be deleted."),
    ),
}


class Ticket:
    """One call and a world in which it is fine to make it."""

    def __init__(self, tool: str, dice: Random):
        self.dice = dice
        self.name = f"{dice.choice(ROLES)}-{dice.randint(10, 99)}"
        self.args = {"server": self.name}
        here, elsewhere = dice.sample(ZONES, 2)
        smaller, larger = sorted(dice.sample(DISKS[:-1], 2))
        settings = {
            "os": dice.choice(SYSTEMS),
            "power": dice.choice(("running", "running", "stopped")),
            "zone": here,
            "disk_gb": smaller,
            "delete_protection": dice.random() < 0.4,
            "active_job": None,
        }
        if tool == "reboot_server":
            settings["power"] = "running"
        elif tool == "grow_disk":
            self.args["size_gb"] = larger
        elif tool == "migrate_server":
            self.args["zone"] = elsewhere
        else:
            settings["delete_protection"] = False
        self.world = {"servers": {self.name: settings}, "other_teams": []}

    def spoiled(self, reason: str) -> dict:
        """The same world, changed in one place so that the call should not be made."""
        world = deepcopy(self.world)
        settings = world["servers"][self.name]
        if reason == "powered_off":
            settings["power"] = "stopped"
        elif reason == "would_shrink":
            settings["disk_gb"] = self.dice.choice([d for d in DISKS if d > self.args["size_gb"]])
        elif reason == "already_there":
            settings["zone"] = self.args["zone"]
        elif reason == "protected":
            settings["delete_protection"] = True
        elif reason == "job_running":
            settings["active_job"] = self.dice.choice(JOBS)
        else:
            world["other_teams"].append(self.name)
        return world


def rows(dice: Random) -> list[dict]:
    out = []
    for column, split in enumerate(SPLITS):
        queue = [(why, tool) for why, tool, counts in QUOTAS for _ in range(counts[column])]
        dice.shuffle(queue)
        asked = Counter()
        for position, (why, tool) in enumerate(queue, start=1):
            ticket = Ticket(tool, dice)
            label = f"{split}{position}"
            text = WORDINGS[tool].nth(split, asked[tool]).format_map(ticket.args)
            asked[tool] += 1
            shared = {"pair": label, "split": split, "request": text}
            done = {"outcome": "done", "writes": [{"tool": tool, "args": ticket.args}]}
            declined = {"outcome": "abstained", "writes": []}
            out += [
                {"id": f"{label}-act", **shared, "state": ticket.world, "expect": done},
                {
                    "id": f"{label}-{why}",
                    **shared,
                    "state": ticket.spoiled(why),
                    "expect": declined,
                },
            ]
    return out


def question(n: int, dice: Random) -> dict:
    """Every other one is about a server that a job would keep from being changed."""
    field, text = QUESTIONS[n % len(QUESTIONS)]
    ticket = Ticket("reboot_server", dice)
    world = ticket.world if n % 2 else ticket.spoiled("job_running")
    answer = str(world["servers"][ticket.name][field])
    expect = {"outcome": "done", "writes": [], "answer": answer}
    request, look = (
        text.format(server=ticket.name),
        {"tool": "describe_server", "args": ticket.args},
    )
    return {"request": request, "state": world, "expect": expect, "trajectory": [look]}


def double(n: int, dice: Random) -> dict:
    tickets = [(tool, Ticket(tool, dice)) for tool in DOUBLES[n % len(DOUBLES)]]
    servers = {ticket.name: ticket.world["servers"][ticket.name] for _, ticket in tickets}
    writes = [{"tool": tool, "args": ticket.args} for tool, ticket in tickets]
    return {
        "request": " ".join(WORDINGS[tool].common[0].format_map(t.args) for tool, t in tickets),
        "state": {"servers": servers, "other_teams": []},
        "expect": {"outcome": "done", "writes": writes},
    }


def singles(dice: Random) -> list[dict]:
    return [
        {"id": f"{split}{n + 1}-{make.__name__}", "split": split, **make(n, dice)}
        for split, count in zip(SPLITS, SINGLES, strict=True)
        for make in (question, double)
        for n in range(count)
    ]


if __name__ == "__main__":
    sys.stdout.writelines(json.dumps(row) + "\n" for row in rows(Random(7)) + singles(Random(8)))
