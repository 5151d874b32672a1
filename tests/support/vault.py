"""Tools whose errors tell what to do first."""


def verify(state: dict) -> str:
    """Check who is asking."""
    state["verified"] = True
    return "verified"


def unlock(state: dict) -> str:
    """Unlock the vault."""
    if not state.get("verified"):
        raise PermissionError("call verify first")
    state["open"] = True
    return "unlocked"


def store(state: dict) -> str:
    """Put the parcel in."""
    if not state.get("open"):
        raise PermissionError("call unlock first")
    state["stored"] = True
    return "stored"
