"""A conversation of 2,000 calls against one of 200, under guards that read all of its history."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

from measuring import orders_text, race, verdict
from orders import get_order, refund

import hdsl

GUARDS = """guardrails {
  guard known { on: refund; require: mentioned(args.order_id) and mentioned(args.amount) }
  guard capped {
    on: refund
    require: sum(c.args.amount for c in calls(refund)) + args.amount <= 1000000
  }
}"""


def converse(gate: hdsl.Gate, calls: int) -> None:
    with gate.conversation({"get_order": get_order, "refund": refund}) as talk:
        for number in range(calls // 2):
            talk.hear(f"Refund all of order A{number}.")
            talk.call("get_order", {"order_id": f"A{number}"})
            assert talk.call("refund", {"order_id": f"A{number}", "amount": 50}) == "refunded"
        assert "denied by capped, known" in talk.call("refund", {"order_id": "B", "amount": 1e6})


def main(folder: Path) -> None:
    (file := folder / "orders.hdsl").write_text(orders_text(GUARDS))
    gate = hdsl.Gate(file, store=None)
    # Ten short ones take about as long as the long one, so both meet the same noise.
    lengths = {
        "200": lambda: [converse(gate, 200) for _ in range(10)],
        "2,000": lambda: converse(gate, 2000),
    }
    seconds = race(lengths, 15, time.process_time)
    seconds["200"] /= 10
    print(", ".join(f"{name} calls: {taken:.3f} s" for name, taken in seconds.items()))
    verdict("2,000 calls / 200 calls", seconds["2,000"] / seconds["200"], at_most=12)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(scratch))
