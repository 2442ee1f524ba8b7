"""Memories that quote the user word for word."""

import hashlib

from longthread.language.facts.reading import Reading
from longthread.records.messages import StoredMessage
from longthread.store.memories import UNSURE, Entry


def key_of(text: str, prefix: str = "said") -> str:
    """The same words get the same key, so saying a thing again does not multiply it."""
    words = " ".join(text.casefold().split()).rstrip(".!。！")
    return f"{prefix}-{hashlib.blake2b(words.encode(), digest_size=8).hexdigest()}"


def unsure(turn: StoredMessage, text: str) -> Entry:
    return Entry(key_of(text, UNSURE), text, UNSURE, "quoted", turn.created_at, turn.created_at, message_pk=turn.pk)


def quoted(turn: StoredMessage, reading: Reading) -> list[Entry]:
    found = (
        Entry(
            key_of(each.text),
            each.text,
            each.kind,
            "quoted",
            turn.created_at,
            message_pk=turn.pk,
            applies_when=each.condition,
        )
        if each.sure
        else unsure(turn, each.text)
        for each in reading.statements
    )
    return list({entry.key: entry for entry in found}.values())
