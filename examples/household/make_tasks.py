"""Prints tasks.jsonl. In every layout, a thing is in its usual place 85% of the time."""

import json
import random
from typing import get_args

from household import Place

THINGS = [
    "apple",
    "bowl",
    "bread",
    "candle",
    "carrot",
    "cheese",
    "cup",
    "egg",
    "fork",
    "glass",
    "honey",
    "kettle",
    "knife",
    "lemon",
    "milk",
    "mug",
    "onion",
    "pan",
    "pepper",
    "plate",
    "rice",
    "salt",
    "spoon",
    "towel",
]
PLACES = get_args(Place)
# Training never sees the last phrasing.
PHRASINGS = ["Serve the {}.", "Bring me the {}.", "I need the {}.", "Please fetch the {}."]

rng = random.Random(0)
USUAL = {thing: PLACES[n % len(PLACES)] for n, thing in enumerate(rng.sample(THINGS, len(THINGS)))}


def layout() -> dict[str, list[str]]:
    where = {t: usual if rng.random() < 0.85 else rng.choice(PLACES) for t, usual in USUAL.items()}
    return {place: [thing for thing in THINGS if where[thing] == place] for place in PLACES}


def task(id: str, split: str, places: dict[str, list[str]], thing: str) -> str:
    request = rng.choice(PHRASINGS[: 3 if split == "train" else 4]).format(thing)
    expect = {"outcome": "done", "state": {"table": thing}}
    return json.dumps(
        {
            "id": id,
            "split": split,
            "request": request,
            "state": {"places": places},
            "expect": expect,
        }
    )


seen = [layout() for _ in range(10)]
errands = [(house, thing) for house in seen for thing in THINGS]
rng.shuffle(errands)
for number, errand in enumerate(errands[:120]):
    print(task(f"train{number}", "train", *errand))
for number, errand in enumerate(errands[120:130]):
    print(task(f"validation{number}", "validation", *errand))
for number, errand in enumerate(errands[130:150]):
    print(task(f"seen{number}", "test", *errand))
for number, thing in enumerate(rng.sample(THINGS, 20)):
    print(task(f"unseen{number}", "test", layout(), thing))
