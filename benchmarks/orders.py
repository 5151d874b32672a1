"""The tools that the speed benchmarks call."""


def get_order(order_id: str) -> dict:
    """Look an order up."""
    return {"id": order_id, "status": "delivered", "total": 50}


def refund(order_id: str, amount: float) -> str:
    """Pay money back."""
    return "refunded"
