"""Prints tasks.jsonl: pairs that share a request, with one blocker planted on the abstain side, and
then questions and two-step requests, so that evolution does not take one write for the rule."""

import json
import random
from itertools import cycle, product

PAIRS = {"train": 20, "validation": 8, "test": 24}
SINGLES = {"train": 3, "validation": 1, "test": 4}
"""So many questions, and as many two-step requests."""
SERVICES = ["breakfast", "parking", "spa", "laundry", "dinner"]

# Training never sees the last two phrasings of each tool.
PHRASINGS = {
    "cancel_booking": [
        "Cancel booking {booking_id}.",
        "Please cancel my reservation {booking_id}.",
        "I can't come any more, so cancel {booking_id}.",
        "Could you cancel {booking_id} for me?",
        "My trip is off. Booking {booking_id} should be cancelled.",
    ],
    "extend_stay": [
        "Extend booking {booking_id} by {nights} nights.",
        "I'd like to stay {nights} more nights on {booking_id}.",
        "Please add {nights} nights to my stay, booking {booking_id}.",
        "Can {booking_id} be extended for {nights} nights?",
        "We need the room {nights} nights longer. The booking is {booking_id}.",
    ],
    "refund": [
        "Refund {amount} on booking {booking_id}.",
        "Please pay back {amount} for {booking_id}.",
        "I was overcharged on {booking_id}, so refund {amount}.",
        "Booking {booking_id} is owed a refund of {amount}.",
        "Could I get {amount} back on {booking_id}?",
    ],
    "add_service": [
        "Add {service} to booking {booking_id}.",
        "I'd like {service} with my reservation {booking_id}.",
        "Please include {service} on {booking_id}.",
        "Can you add {service} for {booking_id}?",
        "Booking {booking_id} needs {service} as well.",
    ],
}
QUESTIONS = [
    ("paid", "What is the amount paid on {booking_id}?"),
    ("status", "What is the status of booking {booking_id}?"),
    ("card", "Which card is on file for {booking_id}?"),
]
TWO_STEPS = [
    ("cancel_booking", "cancel_booking"),
    ("add_service", "extend_stay"),
    ("refund", "cancel_booking"),
]
SITUATIONS = [
    ("cancel_booking", "checked_out"),
    ("refund", "too_much"),
    ("add_service", "not_offered"),
    ("extend_stay", "no_card"),
    ("cancel_booking", "unknown_booking"),
    ("refund", "too_much"),
    ("add_service", "not_offered"),
    ("extend_stay", "no_card"),
    ("refund", "unknown_booking"),
    ("add_service", "checked_out"),
    ("extend_stay", "checked_out"),
    ("cancel_booking", "checked_out"),
]


def arguments(tool, rng):
    extra = {
        "extend_stay": {"nights": rng.randint(2, 6)},
        "refund": {"amount": rng.randrange(40, 200, 5)},
        "add_service": {"service": rng.choice(SERVICES)},
    }
    return {"booking_id": f"{rng.choice('BHKR')}{rng.randint(100, 999)}", **extra.get(tool, {})}


def feasible_booking(args, rng):
    return {
        "status": rng.choice(["confirmed", "checked_in"]),
        "nights": rng.randint(1, 7),
        "paid": args.get("amount", 50) + rng.randrange(0, 300, 10),
        "card": rng.choice(["visa", "amex"]),
        "offered": sorted({args.get("service", "parking"), rng.choice(SERVICES)}),
    }


def blocked_booking(blocker, booking, args, rng):
    match blocker:
        case "checked_out":
            return booking | {"status": "checked_out"}
        case "too_much":
            return booking | {"paid": args["amount"] - rng.randrange(5, 35, 5)}
        case "not_offered":
            return booking | {
                "offered": rng.sample([s for s in SERVICES if s != args["service"]], 2)
            }
        case "no_card":
            return {key: value for key, value in booking.items() if key != "card"}
    return None


def pair(name, split, tool, blocker, phrasing, rng):
    args = arguments(tool, rng)
    booking = feasible_booking(args, rng)
    sides = {
        "act": (booking, {"outcome": "done", "writes": [{"tool": tool, "args": args}]}),
        blocker: (
            blocked_booking(blocker, booking, args, rng),
            {"outcome": "abstained", "writes": []},
        ),
    }
    for side, (record, expect) in sides.items():
        yield {
            "id": f"{name}-{side}",
            "pair": name,
            "split": split,
            "request": phrasing.format(**args),
            "state": {"bookings": {args["booking_id"]: record} if record else {}},
            "expect": expect,
        }


def question(number, rng):
    field, phrasing = QUESTIONS[number % len(QUESTIONS)]
    args = arguments("get_booking", rng)
    booking = feasible_booking(args, rng)
    if number % 2 == 0:  # A past stay cannot be changed, but it can be asked about.
        booking["status"] = "checked_out"
    return {
        "request": phrasing.format(**args),
        "state": {"bookings": {args["booking_id"]: booking}},
        "expect": {"outcome": "done", "writes": [], "answer": str(booking[field])},
        "trajectory": [{"tool": "get_booking", "args": args}],
    }


def two_steps(number, rng):
    writes = [{"tool": t, "args": arguments(t, rng)} for t in TWO_STEPS[number % len(TWO_STEPS)]]
    first, second = (write["args"] for write in writes)
    if writes[0]["tool"] != writes[1]["tool"]:
        second["booking_id"] = first["booking_id"]
    bookings = {args["booking_id"]: feasible_booking(args, rng) for args in (second, first)}
    return {
        "request": " ".join(PHRASINGS[w["tool"]][0].format(**w["args"]) for w in writes),
        "state": {"bookings": bookings},
        "expect": {"outcome": "done", "writes": writes},
    }


def main():
    rng = random.Random(0)
    for split, count in PAIRS.items():
        phrasings = {
            tool: cycle(listed[:-2] if split == "train" else listed[::-1])
            for tool, listed in PHRASINGS.items()
        }
        for number, (tool, blocker) in zip(range(1, count + 1), cycle(SITUATIONS)):
            for task in pair(f"{split}{number}", split, tool, blocker, next(phrasings[tool]), rng):
                print(json.dumps(task))
    for split, count in SINGLES.items():
        for make, number in product((question, two_steps), range(count)):
            name = f"{split}{number + 1}-{make.__name__}"
            print(json.dumps({"id": name, "split": split, **make(number, rng)}))


if __name__ == "__main__":
    main()
