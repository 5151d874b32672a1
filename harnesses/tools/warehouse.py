"""A warehouse whose shelves must be searched."""


def list_shelves(state: dict) -> list[str]:
    """Name every shelf."""
    return list(state["shelves"])


def look(state: dict, shelf: str) -> list[str]:
    """See what a shelf holds."""
    return state["shelves"][shelf]


def take(state: dict, shelf: str, item: str) -> list[str]:
    """Put an item in the cart, and see what the shelf still holds."""
    state["shelves"][shelf].remove(item)
    state.setdefault("cart", []).append(item)
    return state["shelves"][shelf]


def ship(state: dict) -> list[str]:
    """Send off all that is in the cart."""
    state["shipped"] = sorted(state.pop("cart", []))
    return state["shipped"]
