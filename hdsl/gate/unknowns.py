"""Tells the user of abstention rules that met an unknown, since those fail without a sign."""

import re
from collections.abc import Callable, Iterable

from hdsl.events import Event, Note
from hdsl.lang.plan import Plan, Rule
from hdsl.lang.syntax import expressions as ex
from hdsl.lang.syntax.printer import literal

_NO_LOOKUP, _NO_LAST_ITEM = "there is no successful call", "there is no item -1"
_ORDINARY = ("the call failed", _NO_LOOKUP, "nobody has spoken")
"""How the causes start that most episodes meet. Together they get one line for each rule."""
_QUOTED = re.compile(r"""`([^`]*)`|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|(?<=no item )-?\d+""")


def _cause_of(note: Note, condition: str) -> str:
    """Without the values that it quotes, which differ from call to call and may be secret."""

    def shown(quote: re.Match[str]) -> str:
        return quote[0] if (quote[1] or quote[0]) in condition else "…"

    text = note.text.partition(" with ")[0] if note.text.startswith(_ORDINARY) else note.text
    return _QUOTED.sub(shown, text)


class UnknownRuleWarner:
    """Warns once for each rule of these plans and each cause, over any number of episodes."""

    def __init__(self, plans: Iterable[Plan], warn: Callable[[str], None]) -> None:
        rules = [rule for plan in plans for rule in plan.rules if rule.require is None]
        self._conditions = {rule.name: repr(rule.when) for rule in rules}
        self._before_calls = {rule.name for rule in rules if rule.moment == "before"}
        self._awaiting = {rule.name for rule in rules if _awaits_first_call(rule)}
        self._warn, self._told = warn, set[tuple[str, str | None]]()

    def notice(self, events: Iterable[Event]) -> None:
        """For all the events of one episode."""
        listen = self.listener()
        for event in events:
            listen(event)

    def listener(self) -> Callable[[Event], None]:
        """For one episode's events, as they come. A lookup that is missing before a call is no
        mistake if the gate denies that call, so its note is held until that is known."""
        held: list[Note] = []

        def listen(event: Event) -> None:
            if event.type == "note" and event.rule in self._conditions:
                if event.rule in self._before_calls and event.text.startswith(_NO_LOOKUP):
                    held.append(event)
                elif not (event.text == _NO_LAST_ITEM and event.rule in self._awaiting):
                    self._tell(event)
            elif held and event.type in ("call", "dispatch"):
                if event.type == "dispatch" or event.verdict == "allowed":
                    for note in held:
                        self._tell(note)
                held.clear()

        return listen

    def _tell(self, note: Note) -> None:
        rule, cause = note.rule, _cause_of(note, self._conditions[note.rule])
        if (key := (rule, None if cause.startswith(_ORDINARY) else cause)) not in self._told:
            self._told.add(key)
            self._warn(f"the rule `{rule}` met an unknown, on which a rule does not fire: {cause}")


def _awaits_first_call(rule: Rule) -> bool:
    """Whether it is a state whose every `[-1]` is the latest attempt at some tools.

    Such a state is judged from the first message on, before there can be one."""
    if rule.path[0] != "memory" or rule.moment == "before" or not rule.when:
        return False
    indexed = (node for node in ex.walk(rule.when.expr) if isinstance(node, ex.Index))
    lists = (node.owner for node in indexed if node.key == literal(-1))
    return all(
        isinstance(n, ex.Call) and n.function == "attempts" and not n.keywords for n in lists
    )
