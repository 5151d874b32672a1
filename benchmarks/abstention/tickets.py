"""Written by `hdsl world new`, from tables."""


def get_ticket(state: dict, ticket_id: str) -> dict:
    """Look a ticket up."""
    if ticket_id not in state['tickets']:
        raise LookupError(f"no ticket {ticket_id}")
    return state['tickets'][ticket_id]


def set_ticket_priority(state: dict, ticket_id: str, priority: str) -> str:
    """Set the priority of a ticket."""
    get_ticket(state, ticket_id)['priority'] = priority
    return "saved"


def set_ticket_queue(state: dict, ticket_id: str, queue: str) -> str:
    """Set the queue of a ticket."""
    get_ticket(state, ticket_id)['queue'] = queue
    return "saved"


def set_ticket_hours(state: dict, ticket_id: str, hours: int) -> str:
    """Set the hours of a ticket."""
    get_ticket(state, ticket_id)['hours'] = hours
    return "saved"


def remove_ticket(state: dict, ticket_id: str) -> str:
    """Remove a ticket."""
    get_ticket(state, ticket_id)
    del state['tickets'][ticket_id]
    return "removed"
