"""A hotel's front desk. Like many real APIs, its writes check almost nothing."""


def get_booking(state: dict, booking_id: str) -> dict:
    """Look a booking up."""
    if booking_id not in state["bookings"]:
        raise LookupError(f"no booking {booking_id}")
    return state["bookings"][booking_id]


def cancel_booking(state: dict, booking_id: str) -> str:
    """Cancel a booking."""
    get_booking(state, booking_id)["status"] = "cancelled"
    return "cancelled"


def extend_stay(state: dict, booking_id: str, nights: int) -> str:
    """Add nights to a stay."""
    get_booking(state, booking_id)["nights"] += nights
    return "extended"


def refund(state: dict, booking_id: str, amount: int) -> str:
    """Pay money back."""
    get_booking(state, booking_id)["paid"] -= amount
    return "refunded"


def add_service(state: dict, booking_id: str, service: str) -> str:
    """Add a service to a booking."""
    get_booking(state, booking_id).setdefault("added", []).append(service)
    return "added"
