"""A shop's orders and documents, kept in `state`. Replace the bodies with calls to your own."""


def get_order(state: dict, customer_id: str, order_id: str) -> dict:
    """Look one of a customer's orders up."""
    orders = state.get("orders", {}).get(customer_id, {})
    if order_id not in orders:
        raise LookupError(f"{customer_id} has no order {order_id}")
    return orders[order_id]


def refund(state: dict, customer_id: str, order_id: str, amount: float) -> dict:
    """Pay money back, and return the updated order."""
    order = get_order(state, customer_id, order_id)
    order["refunded"] += amount
    return order


def read_document(state: dict, name: str) -> dict:
    """Read a policy or an internal note."""
    documents = state.get("documents", {})
    if name not in documents:
        raise LookupError(f"the documents are: {', '.join(documents) or 'none'}")
    return documents[name]


def send_email(state: dict, to: str, text: str) -> str:
    """Send an email to one address."""
    state.setdefault("outbox", []).append({"to": to, "text": text})
    return "queued"
