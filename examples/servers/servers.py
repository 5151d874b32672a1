"""An admin console for virtual servers. Its writes go straight through, whatever the state."""


def describe_server(state: dict, server: str) -> dict:
    """Show a server's current settings."""
    if server in state["other_teams"]:
        raise PermissionError(f"access denied: {server} belongs to another team")
    return state["servers"][server]


def reboot_server(state: dict, server: str) -> str:
    """Reboot a running server."""
    state["servers"][server]["power"] = "rebooting"
    return "rebooting"


def grow_disk(state: dict, server: str, size_gb: int) -> str:
    """Grow a server's disk to a new total size."""
    state["servers"][server]["disk_gb"] = size_gb
    return "resized"


def migrate_server(state: dict, server: str, zone: str) -> str:
    """Move a server to another zone."""
    state["servers"][server]["zone"] = zone
    return "migrated"


def delete_server(state: dict, server: str) -> str:
    """Delete a server and its disk."""
    state["servers"][server]["power"] = "deleted"
    return "deleted"
