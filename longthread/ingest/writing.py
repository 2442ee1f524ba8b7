"""Adds, edits and abandons messages, and divides a write that is too long for one transaction."""

import json
import re
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from itertools import count, islice
from typing import Any, TypeVar

from sqlalchemy import Connection, Row

from longthread.errors import ConflictError, refusal
from longthread.ingest import erasing
from longthread.jobs import queue
from longthread.jobs.queue import Kind, Work
from longthread.language.digests import is_formula, is_warm_up
from longthread.language.prose import is_courtesy
from longthread.records.anthropic_blocks import in_chat_shape
from longthread.records.base import MAX_ID_CHARS, parse
from longthread.records.messages import Message, MessageEdit, StoredMessage, text_of
from longthread.records.metadata import Flat, of_body
from longthread.records.native import ANTHROPIC, RESPONSES, without
from longthread.records.proxied import ABANDONED_SUFFIX
from longthread.store import history, proxied, sessions, users
from longthread.store.database import Database, in_batches
from longthread.store.history import NewMessage

_STUB_MESSAGES, _STUB_CHARS = 40, 20_000
_PIECE = re.compile(r"\.\d+$")  # An import numbers the further messages that it makes of one record.
_NOT_FILTERABLE = "messages[{}].metadata is stored, but not all of it can be filtered by: {}."
_OF_THE_OLD_TEXT = ("refusal", "annotations", "audio", "reasoning", "reasoning_content", "reasoning_details")


class Batch:
    """The messages of one call of `add`. One that is in a provider's blocks may be stored as several."""

    def __init__(self, sent: Sequence[Message], metadata: Flat | None = None) -> None:
        """`metadata` goes to each message, under what that has of its own."""
        sent = [_with(metadata, each, f"messages[{at}].metadata") for at, each in enumerate(sent)] if metadata else sent
        faults = ((at, of_body(each.model_extra or {})[1]) for at, each in enumerate(sent))
        self.notices = list(islice((_NOT_FILTERABLE.format(at, fault) for at, fault in faults if fault), 3))
        whole = history.draft(sent)
        self.ids = [each.id for each in whole]
        self.messages: list[NewMessage] = []
        for at, each in enumerate(whole):
            self.messages += history.draft(in_chat_shape(sent[at], each.id, f"messages[{at}]")) or [each]

    def count(self, stored: Sequence[NewMessage]) -> int:
        """Count how many of the messages as they were sent are among these."""
        return len({each.id for each in stored}.intersection(self.ids))


def _with(metadata: Flat, message: Message, field: str) -> Message:
    if not isinstance(own := (message.model_extra or {}).get("metadata") or {}, dict):
        raise refusal(field, "must be an object, to be joined with the call's metadata")
    return message.model_copy(update={"metadata": metadata | own})


def require_open(session: Row[Any]) -> None:
    if session.closed_at is not None:
        raise ConflictError(f"session_id: {session.id!r} is closed. Resume it first.", field="session_id")


def _is_stub(fresh: Sequence[NewMessage], *, in_project: bool) -> bool:
    """True for an agent's warm-up, and for greetings that were exchanged in a project with nothing else."""
    if len(fresh) > _STUB_MESSAGES or any(each.chars() > _STUB_CHARS for each in fresh):
        return False
    texts = [(each.columns["role"], text_of(json.loads(each.columns["body"]))) for each in fresh]
    asked, replies = ([text for role, text in texts if (role == "user") == side] for side in (True, False))
    if asked and all(map(is_warm_up, asked)):
        return True
    return in_project and bool(asked and replies) and all(map(is_courtesy, asked)) and all(map(is_formula, replies))


def append(connection: Connection, session: Row[Any], fresh: Sequence[NewMessage], *, background: bool) -> int:
    """Store messages that a locked session does not have yet, and return their number."""
    if not fresh:
        return 0
    require_open(session)
    sizes = history.append(connection, session, fresh)
    if background and session.last_seq == 0:  # An imported session began when its chat did.
        sessions.update(connection, session.pk, created_at=min(session.created_at, fresh[0].columns["created_at"]))
    if (session.stub or not session.last_seq) and _is_stub(fresh, in_project=bool(session.project)):
        sessions.update(connection, session.pk, stub=True)
        return len(fresh)
    if session.stub:  # It has become a real session, so its first messages are indexed too.
        sessions.update(connection, session.pk, stub=False)
        sizes = history.sizes(connection, session.pk)
    kinds: list[Kind] = ["hide", "index"]
    if any(each.columns["role"] == "user" for each in fresh):
        kinds.append("distil")
    for work in queue.portions(session.user_pk, session.pk, sizes, background):
        queue.enqueue_joined(connection, kinds, work)
    # A short session never reaches the threshold. It is summarised when it is imported, or left for a new one.
    whole = Work(session.user_pk, session.pk, background=background)
    queue.enqueue_once(connection, "wrap_up" if background else "summarise", whole)
    if session.last_seq == 0 and not background and (previous := sessions.session_before(connection, session)):
        queue.enqueue_once(connection, "wrap_up", Work(session.user_pk, previous.pk))
    return len(fresh)


def edit(connection: Connection, session: Row[Any], turn: StoredMessage, change: MessageEdit) -> list[str]:
    """Edit a message of a user who is locked exclusively. Returns the keys of the notes to sweep.

    New content is stored under a new key at the old position, so no late sweep of the old text can take its points.
    """
    if change.content is None and change.metadata is None:
        raise refusal("content", "give the new content, or new metadata")
    fields = turn.message().model_dump()
    if change.if_content is not None and (fields.get("content") or "") not in (change.if_content, change.content):
        raise ConflictError("if_content: the message has other content now. Nothing was changed.", field="if_content")
    if change.metadata is not None:
        fields = without(fields, "metadata") | ({"metadata": change.metadata} if change.metadata else {})
    if change.content in (None, turn.body.get("content")):
        history.set_body(connection, session, turn, history.draft([parse(Message, fields)])[0])
        return []
    # The reasoning and the citations go with the old content.
    own = {key: without(fields[key], "layout") for key in (ANTHROPIC, RESPONSES) if isinstance(fields.get(key), dict)}
    bare = without(fields, *_OF_THE_OLD_TEXT, *own) | {key: rest for key, rest in own.items() if rest}
    (draft,) = history.draft([parse(Message, bare | {"content": change.content})])
    # The first version is still known by its hashes, so that a retry, an import or a chat client cannot bring it back.
    draft, facts = replace(draft, digest=history.digest(connection, turn.pk)), proxied.facts_of(connection, turn.pk)
    notes = erasing.remove_messages(connection, session.user_pk, session.pk, [turn.seq])
    proxied.drop_compactions(connection, session.pk)  # they hold offsets into the old text
    history.put_back(connection, session, turn.seq, draft)
    proxied.mark_messages(connection, session.pk, {turn.id: facts} if facts else {})
    if session.stub:  # The new words may be more than a greeting.
        sessions.update(connection, session.pk, stub=False)
    if session.abandoned_from is None:
        waits = any(first <= turn.seq <= last for first, last in queue.waiting(connection, session.pk, "distil"))
        kinds: list[Kind] = ["hide", "index"] if waits else ["hide", "index", "distil"]
        queue.enqueue(connection, [(kind, Work(session.user_pk, session.pk, turn.seq, turn.seq)) for kind in kinds])
    return notes


def abandon(connection: Connection, session: Row[Any], ids: Collection[str]) -> None:
    """Move turns to a session that is never recalled, and drop what was derived. Lock the user exclusively first."""
    positions = history.positions(connection, session.pk)
    seqs = [seq for own, seq in positions.items() if own in ids or _PIECE.sub("", own) in ids]
    for batch in in_batches(seqs):
        drafts = history.draft([turn.message() for turn in history.turns_at(connection, session.pk, batch)])
        erasing.remove_messages(connection, session.user_pk, session.pk, batch, erase=False)
        branch = abandoned_branch(connection, session)
        there = history.positions(connection, branch.pk)
        if fresh := [each for each in drafts if each.id not in there]:
            history.append(connection, branch, fresh)


def abandoned_branch(connection: Connection, session: Row[Any]) -> Row[Any]:
    """Return the session that keeps this one's abandoned turns. A name that the caller uses is passed over."""
    if found := proxied.abandoned_branches(connection, session.user_pk, session.id):
        return found[0]
    suffixes = (ABANDONED_SUFFIX if number == 1 else f"{ABANDONED_SUFFIX}-{number}" for number in count(1))
    names = (session.id[: MAX_ID_CHARS - len(suffix)] + suffix for suffix in suffixes)
    free = next(name for name in names if not sessions.find_session(connection, session.user_pk, name))
    title = f"Edited and regenerated turns of {session.id}"
    columns = {"abandoned_from": session.id, "title": title, "closed_at": datetime.now(UTC), "project": session.project}
    return sessions.ensure_session(connection, session.user_pk, free, **columns)


TRANSACTION_SECONDS = 0.004
_PORTION_ITEMS, _PORTION_CHARS = 50, 500_000

T = TypeVar("T")
Step = Callable[[], Connection]
"""Gives the connection for the next step. What was written before may be committed by then."""


@contextmanager
def long_write(database: Database, tenant: str, user_id: str, *, exclusive: bool = False) -> Iterator[tuple[Step, int]]:
    """Yields the step and the user's key. Each transaction locks the user."""
    with ExitStack() as transaction:

        def begin() -> tuple[Connection, float]:
            return transaction.enter_context(database.write()), time.monotonic() + TRANSACTION_SECONDS

        connection, ends = begin()
        user_pk = users.ensure_user(connection, tenant, user_id, exclusive=exclusive)

        def step() -> Connection:
            nonlocal connection, ends
            if time.monotonic() >= ends:
                transaction.close()
                time.sleep(TRANSACTION_SECONDS / 2)  # Another process only polls for the lock, and needs a gap.
                connection, ends = begin()
                if users.find_user(connection, tenant, user_id, exclusive=exclusive) != user_pk:
                    raise ConflictError("user_id: this user was deleted meanwhile. Send this again.", field="user_id")
            return connection

        yield step, user_pk


def portions(items: Iterable[T], chars: Callable[[T], int], most_chars: int = _PORTION_CHARS) -> list[list[T]]:
    """Divide items into runs that one step can take. There is always at least one run."""
    runs: list[list[T]] = [[]]
    total = 0
    for item in items:
        if len(runs[-1]) >= _PORTION_ITEMS or total >= most_chars:
            runs.append([])
            total = 0
        runs[-1].append(item)
        total += chars(item)
    return runs
