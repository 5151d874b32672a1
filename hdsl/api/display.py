"""For a front end: the things that results hold, and the words for them."""

from hdsl.core.json import to_text as to_text
from hdsl.core.notation import format_call as format_call
from hdsl.edit.diff import Change as Change
from hdsl.edit.diff import authority as authority
from hdsl.events import Event as Event
from hdsl.events import TextDelta as TextDelta
from hdsl.logs.transcript import format_event as format_event
from hdsl.report import changes
from hdsl.runtime.inputs import Question as Question

words = changes
