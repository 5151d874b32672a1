"""Client CPU for each step of a 20-step episode, against a bare request and two frameworks.

All four talk to one scripted server in another process. hdsl alone has guards (ten, all judged on
every call), and stores its trace.
"""

import asyncio
import json
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

import agents
import openai
import pydantic_ai
from measuring import orders_text, race, verdict
from orders import get_order, refund
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from scripted_server import in_order, serve

import hdsl

STEPS = 20
GUARD = """guard g{n} {{
  on: [get_order, refund]
  require: len(args.order_id) < {n} + 9 and count(refund, order_id=args.order_id) == 0
}}"""


def episodes(url: str, folder: Path) -> dict[str, Callable[[], Awaitable[object]]]:
    guards = "\n".join(GUARD.format(n=n) for n in range(10))
    (folder / "orders.hdsl").write_text(orders_text(f"guardrails {{\n{guards}\n}}"))
    ours = hdsl.Agent(folder / "orders.hdsl", model="m", base_url=url, store=folder / "store")
    client = openai.AsyncOpenAI(base_url=url, api_key="unused")
    agents.set_tracing_disabled(True)
    tools = [agents.function_tool(get_order), agents.function_tool(refund)]
    sdk = agents.Agent("orders", model=agents.OpenAIChatCompletionsModel("m", client), tools=tools)
    model = OpenAIChatModel("m", provider=OpenAIProvider(openai_client=client))
    typed = pydantic_ai.Agent(model, tools=[get_order, refund])

    async def checked() -> None:
        result = await ours.arun("Go.")
        assert sum(call.succeeded for call in result.calls) == STEPS - 1, result.reason

    async def bare() -> None:
        """The loop of OpenAI's own guide, with no framework."""
        messages, offered = [{"role": "user", "content": "Go."}], talk.tools
        while True:
            reply = await client.chat.completions.create(
                model="m", messages=messages, tools=offered
            )
            if not (said := reply.choices[0].message).tool_calls:
                return
            messages.append(said.to_dict())
            for call in said.tool_calls:
                result = json.dumps(get_order(**json.loads(call.function.arguments)))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})

    talk = hdsl.Gate(folder / "orders.hdsl", store=None).conversation()
    return {
        "hdsl": checked,
        "openai": bare,
        "OpenAI Agents SDK": lambda: agents.Runner.run(sdk, "Go.", max_turns=STEPS),
        "Pydantic AI": lambda: typed.run("Go."),
    }


def main() -> None:
    url = serve(in_order([("get_order", {"order_id": f"A{step}"}) for step in range(1, STEPS)]))
    with tempfile.TemporaryDirectory() as folder, asyncio.Runner() as runner:
        plays = episodes(url, Path(folder))
        rivals = {name: lambda play=play: runner.run(play()) for name, play in plays.items()}
        seconds = race(rivals, 10, time.process_time)
    for name, taken in seconds.items():
        print(f"{name}: {taken / STEPS * 1e3:.2f} ms a step")
    ours = seconds.pop("hdsl")
    verdict("hdsl / a bare request", ours / seconds.pop("openai"), at_most=1.3)
    verdict("hdsl / the faster framework", ours / min(seconds.values()), at_most=0.5)


if __name__ == "__main__":
    main()
