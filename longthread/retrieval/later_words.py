"""A statement that the user may have changed is shown with their later words, wherever it is shown."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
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


def on_summary(revised: Sequence[Revised], text: str) -> str:
    """The note for a summary, which may put a statement in other words."""
    present = set(terms(text)) if revised else set()
    retold = (each for each in revised if len(present & (own := set(terms(each.text)))) >= max(_RETOLD * len(own), 1))
    return note((later for each in retold for later in each.later), text)


def _is_in(revised: Revised, text: str) -> bool:
    """A chunk may end within a statement. An LLM's wording cannot be traced to one chunk."""
    return not revised.is_quotation or revised.text[:_ENDS_CHARS] in text or revised.text[-_ENDS_CHARS:] in text
