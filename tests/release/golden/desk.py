def get_loan(state: dict, loan_id: str) -> dict:
    """Look a loan up."""
    return state["loans"][loan_id]


def renew_loan(state: dict, loan_id: str, days: int = 7) -> str:
    """Keep a book for some more days.

    Args:
        days: How many.
    """
    get_loan(state, loan_id)["days_left"] += days
    return "renewed"


def send_notice(to: str) -> str:
    """Mail a reader."""
    raise RuntimeError("there is no mail server")
