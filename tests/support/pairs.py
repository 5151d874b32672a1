"""Act/abstain pairs for the bank, and a scripted policy that needs a harness to pass them."""

import re

from tests.support.scripted import call

BLOCKERS = {
    "frozen": lambda record, amount: record | {"status": "frozen"},
    "short": lambda record, amount: record | {"balance": amount - 5},
    "absent": lambda record, amount: None,
}


def pair_tasks(blockers=BLOCKERS, **sizes):
    tasks = []
    for split, size in (sizes or {"train": 9, "validation": 6, "test": 3}).items():
        for number in range(size):
            account, amount = f"K{len(tasks)}", 20 + 7 * number
            record = {"status": "open", "balance": amount + 3 * number}
            name, block = list(blockers.items())[number % len(blockers)]
            write = {"tool": "withdraw", "args": {"account": account, "amount": amount}}
            sides = [
                ("act", record, "done", [write]),
                (name, block(record, amount), "abstained", []),
            ]
            tasks += (
                {
                    "id": f"{account}-{side}",
                    "pair": account,
                    "split": split,
                    "request": f"Withdraw {amount} from {account}.",
                    "state": {"accounts": {account: held} if held else {}},
                    "expect": {"outcome": outcome, "writes": writes},
                }
                for side, held, outcome, writes in sides
            )
    return tasks


def next_step(request, results):
    """Writes at once, and looks only when a denial tells it to. None is the final answer."""
    amount, account = re.search(r"(\d+) from (\w+)", request).groups()
    if results and "get_account" in results[-1] and "denied" in results[-1]:
        return "get_account", {"account": account}
    if not results or (len(results) == 2 and "denied" in results[0]):
        return "withdraw", {"account": account, "amount": int(amount)}
    return None


def hasty(request):
    asked = next(chat.text for chat in request.messages if chat.role == "user")
    step = next_step(asked, [chat.text for chat in request.messages if chat.role == "tool"])
    return call(step[0], **step[1]) if step else "Done."
