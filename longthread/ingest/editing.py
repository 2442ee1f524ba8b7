"""Edits a message in place.

New content is stored under a new key at the old position. So the old text is erased just as a deleted message is, and
no late sweep of the index can take the new text's points.
"""

from dataclasses import replace
from typing import Any

from sqlalchemy import Connection, Row

from longthread.errors import ConflictError, InvalidInputError
from longthread.ingest import erasing
from longthread.jobs import queue
from longthread.jobs.queue import Kind, Work
from longthread.records.base import parse
from longthread.records.messages import Message, MessageEdit, StoredMessage
from longthread.records.native import ANTHROPIC, RESPONSES, Body, without
from longthread.store import history, proxied, sessions

_OF_THE_OLD_TEXT = ("refusal", "annotations", "audio", "reasoning", "reasoning_content", "reasoning_details")


def edit(connection: Connection, session: Row[Any], turn: StoredMessage, change: MessageEdit) -> list[str]:
    """The user must be locked exclusively. Returns the keys of the notes to sweep."""
    if change.content is None and change.metadata is None:
        raise InvalidInputError("content: give the new content, or new metadata", field="content")
    fields = turn.message().model_dump()
    if change.if_content is not None and (fields.get("content") or "") not in (change.if_content, change.content):
        raise ConflictError("if_content: the message has other content now. Nothing was changed.", field="if_content")
    if change.metadata is not None:
        fields = without(fields, "metadata") | ({"metadata": change.metadata} if change.metadata else {})
    if change.content in (None, turn.body.get("content")):
        history.set_body(connection, session, turn, history.draft([parse(Message, fields)])[0])
        return []
    (draft,) = history.draft([parse(Message, _bare(fields) | {"content": change.content})])
    # The first version is still known by its hashes, so that a retry, an import or a chat client cannot bring it back.
    draft, facts = replace(draft, digest=history.digest(connection, turn.pk)), proxied.facts_of(connection, turn.pk)
    notes = erasing.remove_messages(connection, session.user_pk, session.pk, [turn.seq])
    proxied.drop_compactions(connection, session.pk)  # they hold offsets into the old text
    history.put_back(connection, session, turn.seq, draft)
    proxied.mark_messages(connection, session.pk, {turn.id: facts} if facts else {})
    if session.stub:  # The new words may be more than a greeting.
        sessions.update(connection, session.pk, stub=False)
    if session.abandoned_from is None:
        _derive_again(connection, session, turn.seq)
    return notes


def _bare(fields: Body) -> Body:
    """The message without the reasoning and the citations that went with the old content."""
    native = {
        key: without(fields[key], "layout") for key in (ANTHROPIC, RESPONSES) if isinstance(fields.get(key), dict)
    }
    return without(fields, *_OF_THE_OLD_TEXT, *native) | {key: rest for key, rest in native.items() if rest}


def _derive_again(connection: Connection, session: Row[Any], seq: int) -> None:
    kinds: list[Kind] = ["hide", "index"]
    if not any(first <= seq <= last for first, last in queue.waiting(connection, session.pk, "distil")):
        kinds.append("distil")
    queue.enqueue(connection, [(kind, Work(session.user_pk, session.pk, seq, seq)) for kind in kinds])
