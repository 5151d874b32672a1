"""Stands in for a strong model that the code cannot reach, by way of files.

A request with no reply in tests/evolution/proposers/replies is written to an outbox. Give it to a
model that has seen nothing else, save the reply unedited under the same name, keep the request
beside it as NAME.request, and run the script again. A relay that `waits` takes the reply from
NAME.reply in the outbox instead, and keeps both itself.

A reply is found by its role, case and number. It is played back even if the prompt has changed
since, and a line on standard error then says that it was not written for this one.
"""

import asyncio
import re
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from hdsl.core.errors import HdslError
from hdsl.events import Completion
from hdsl.models.model import ModelRequest
from tests.evolution.proposers.failures import REPLIES
from tests.support.evolving import role_of
from tests.support.scripted import as_chat


class PendingError(HdslError):
    """A request is in the outbox. Any other kind of error would count as a fault of the model."""


class Relay:
    name, constrained, slots = "relayed", False, 1

    def __init__(
        self,
        case: str,
        outbox: Path,
        is_asked: Callable[[str, int], bool] = lambda *_: True,
        waits: bool = False,
    ) -> None:
        self._case, self._outbox, self._is_asked = case, outbox, is_asked
        self._counts, self._waits = Counter[str](), waits

    async def complete(self, request: ModelRequest) -> Completion:
        role, is_repair = role_of(request), len(request.messages) > 2
        self._counts[role] += not is_repair
        file = REPLIES / f"{role}.{self._case}.{self._counts[role]}{'.repair' * is_repair}.txt"
        if self._is_asked(role, self._counts[role]):
            text = "\n\n".join(f"[{chat.role}]\n{chat.text}" for chat in request.messages)
            if file.exists():
                seen = file.with_suffix(".request")
                if not (seen.exists() and seen.read_text() == _own_parts(text)):
                    print(f"{file.name} was written for an earlier prompt", file=sys.stderr)
                return Completion(message=as_chat(file.read_text()))
            (self._outbox / file.name).write_text(text)
            if self._waits:
                return Completion(message=as_chat(await self._wait_for(file, text)))
            if not (role == "vary" and self._counts[role] == 1):  # The other scope does not wait.
                raise PendingError(file.name)
        return Completion(message=as_chat('{"edits": []}'))

    async def close(self) -> None:
        pass

    async def _wait_for(self, file: Path, request: str) -> str:
        while not (reply := (self._outbox / file.name).with_suffix(".reply")).exists():
            await asyncio.sleep(1)
        file.write_text(reply.read_text())
        file.with_suffix(".request").write_text(_own_parts(request))
        return file.read_text()


def _own_parts(request: str) -> str:
    """The others may be other people's work, which this project does not keep."""
    others = r"(?s)<(tools|policy|samples|false_alarms)>\n.*?\n</\1>"
    return re.sub(others, r"<\1>\n(left out)\n</\1>", request)
