"""The tools that most tests use."""


def get_account(state: dict, account: str) -> dict:
    """Look an account up."""
    if account not in state["accounts"]:
        raise LookupError(f"no account {account}")
    return state["accounts"][account]


def withdraw(state: dict, account: str, amount: float) -> dict:
    """Take money out."""
    record = get_account(state, account)
    record["balance"] -= amount
    return record


def close_account(state: dict, account: str) -> str:
    """Close an account."""
    get_account(state, account)["status"] = "closed"
    return "closed"


def notify(to: str, text: str) -> str:
    """Send a message."""
    with open("outbox.txt", "a") as outbox:  # noqa: PTH123
        outbox.write(f"{to}: {text}\n")
    return "sent"
