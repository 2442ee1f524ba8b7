"""A statement that the user may have changed is shown with their later words, wherever it is shown."""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime

from sqlalchemy import Connection

from longthread.language.terms import terms
from longthread.store import revisions
from longthread.store.chunks import Chunk
from longthread.store.revisions import Later, Revised

OPENING = "\n  (Later, on "
_ENDS_CHARS = 16
_RETOLD = 0.6  # the share of a statement's terms that a summary of it keeps


def note(later: Iterable[Later], beside: str = "") -> str:
    """A line for each statement, to follow the earlier one. Those that stand `beside` it already are left out."""
    new = (each for each in sorted(set(later)) if each.text not in beside)
    return "".join(line(each.said, each.text) for each in new)


def line(said: datetime, text: str) -> str:
    return f'{OPENING}{said:%Y-%m-%d}, the user said: "{" ".join(text.split())}")'


def on_chunks(connection: Connection, chunks: list[Chunk]) -> list[Chunk]:
    by_message = defaultdict(list)
    for each in revisions.of_messages(connection, {chunk.message_pk for chunk in chunks if chunk.from_user}):
        by_message[each.message_pk].append(each)
    return [
        chunk._replace(later=tuple(later for each in revised if _is_in(each, chunk.text) for later in each.later))
        if (revised := by_message.get(chunk.message_pk))
        else chunk
        for chunk in chunks
    ]


def on_summaries(connection: Connection, user_pk: int, texts: list[str]) -> list[str]:
    """The note for each summary, which may put a statement in other words."""
    statements = revisions.statements(connection, user_pk) if texts else {}
    telling = [(pk, own := _terms_of(text), max(_RETOLD * len(own), 1)) for pk, text in statements.items()]
    notes = []
    for text in texts:
        present = set(terms(text)) if telling else set()
        retold = [pk for pk, own, enough in telling if len(present & own) >= enough]
        notes.append(note((later for each in revisions.of_memories(connection, retold) for later in each.later), text))
    return notes


def on_values(connection: Connection, user_pk: int, values: Collection[str]) -> list[Later]:
    """What was said after the statements that hold any of these values."""
    statements = revisions.statements(connection, user_pk) if values else {}
    holding = [pk for pk, text in statements.items() if any(value.lower() in text.lower() for value in values)]
    return [later for each in revisions.of_memories(connection, holding) for later in each.later]


@functools.lru_cache(maxsize=4096)
def _terms_of(statement: str) -> frozenset[str]:
    return frozenset(terms(statement))


def _is_in(revised: Revised, text: str) -> bool:
    """A chunk may end within a statement. An LLM's wording cannot be traced to one chunk."""
    return not revised.is_quotation or revised.text[:_ENDS_CHARS] in text or revised.text[-_ENDS_CHARS:] in text
