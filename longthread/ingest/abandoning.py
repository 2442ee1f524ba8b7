"""Moves the turns that were edited, regenerated or rewound to a session that is never recalled."""

import re
from collections.abc import Collection
from datetime import UTC, datetime
from itertools import count
from typing import Any

from sqlalchemy import Connection, Row

from longthread.ingest import erasing
from longthread.records.base import MAX_ID_CHARS
from longthread.records.proxied import ABANDONED_SUFFIX
from longthread.store import history, proxied, sessions
from longthread.store.database import in_batches

_PIECE = re.compile(r"\.\d+$")  # An import numbers the further messages that it makes of one record.


def seqs_of(connection: Connection, session_pk: int, ids: Collection[str]) -> list[int]:
    positions = history.positions(connection, session_pk)
    return [seq for own, seq in positions.items() if own in ids or _PIECE.sub("", own) in ids]


def abandon(connection: Connection, session: Row[Any], seqs: list[int]) -> None:
    """The user must be locked exclusively. What was derived from the messages goes."""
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
