"""Takes what the user has asked to be forgotten out of a conversation, which the client goes on sending."""

import sys
from collections.abc import Sequence

from sqlalchemy import Connection, func, select

from longthread.records.messages import StoredMessage
from longthread.records.native import ANTHROPIC, REASONING, RESPONSES, Body, without
from longthread.store import hidden
from longthread.store.schema import messages

_ARGUMENTS = {"function": "arguments", "custom": "input"}


class Masking:
    """Blanks hidden spans, and leaves out the reasoning from before the user's latest request and in answer to it.

    Reasoning may repeat anything that the model was shown, and is signed, so it cannot be blanked in part.
    """

    def __init__(self, connection: Connection, user_pk: int, session_pk: int) -> None:
        self.spans = hidden.mask(connection, session_pk)
        self._clean_from = 0
        if asked := hidden.last_asked(connection, user_pk):
            later = messages.c.session_pk == session_pk, messages.c.role == "user", messages.c.created_at > asked
            self._clean_from = connection.scalar(select(func.min(messages.c.seq)).where(*later)) or sys.maxsize

    def body(self, body: Body, turns: Sequence[StoredMessage]) -> Body:
        """Mask a message that was made from some of these turns."""
        is_stale = body["role"] == "assistant" and turns[0].seq < self._clean_from
        return self.spans.body(_without_reasoning(body) if is_stale else body, turns)


def emptied(body: Body) -> Body:
    """Make a stand-in for an erased message. Its calls keep their ids and names, since results refer to them."""
    calls = [
        call | {kind: call[kind] | {field: "{}"} for kind, field in _ARGUMENTS.items() if call.get(kind)}
        for call in body.get("tool_calls") or ()
    ]
    return _without_reasoning(body) | {"content": "[Erased.]"} | ({"tool_calls": calls} if calls else {})


def _without_reasoning(body: Body) -> Body:
    """Keep the words and calls. Some providers require `reasoning_content` beside calls, so it stays, empty."""
    plain = without(body, "reasoning_details", *REASONING)
    plain |= {"reasoning_content": ""} if "reasoning_content" in body else {}
    plain |= {key: without(body[key], "layout") for key in (ANTHROPIC, RESPONSES) if isinstance(body.get(key), dict)}
    if isinstance(content := body.get("content"), list):
        plain["content"] = [part for part in content if part["type"] not in REASONING]
    return plain
