"""The containers that lists of messages come in, whatever their dialect.

A bare list, an object with `messages`, a list or lines of such objects, or one message a line.
"""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from itertools import groupby
from typing import Any

from longthread.importer.formats.content import flatten, said
from longthread.importer.json_stream import Entry, entries_of, is_list, sample_of
from longthread.importer.reading import Conversation, Draft, Json, Reading, first_of, id_text, object_in, stamp
from longthread.importer.scratch import Groups
from longthread.importer.sessions import UNIQUE_ID_CHARS
from longthread.importer.times import clock_only

TIME_KEYS = ("created_at", "timestamp", "time", "create_time", "createdAt", "created", "datetime", "date")
SESSION_KEYS = ("session_id", "sessionId", "conversation_id", "conversationId", "thread_id", "chat_id", "session")
_MESSAGE_LISTS = ("messages", "chat_history", "history", "conversation", "conversations")

Convert = Callable[[Json], list[Draft]]
"""Turns one message of a dialect into drafts. One is made for each conversation, so it may keep state."""
Dialect = Callable[[Reading], Convert]


def messages_in(value: object) -> Any:
    """The list of messages that a value is or has, if any."""
    if isinstance(value, dict):
        return next((value[key] for key in _MESSAGE_LISTS if is_list(value.get(key))), None)
    return value if is_list(value) else None


def holds(value: object, is_message: Callable[[Json], bool]) -> bool:
    """The value is a message of this dialect, or a container of such."""
    return any(isinstance(item, dict) and is_message(item) for item in (value, *sample_of(messages_in(value))))


def read_lists(entries: Iterator[Entry], reading: Reading, dialect: Dialect) -> Iterator[Conversation]:
    """Loose messages wait until their array or file is through, since sessions may be interleaved.

    So a conversation whose JSON breaks off is not stored in part, while a file of lines loses only its bad lines.
    """
    lines = Groups(reading.scratch)
    for array, run in groupby(entries, lambda entry: entry.array):
        loose = Groups(reading.scratch) if array else lines
        for entry in run:
            if entry.cut and array:
                _drop(loose, entry, reading)
                break
            if messages_in(entry.value) is None or "role" in entry.value:
                _set_aside(entry, loose, reading)
                continue
            found: list[Conversation] = []
            with reading.record(entry.line):
                found.append(conversation_in(entry.value, entry.line, reading, dialect))
            yield from found
        else:
            yield from _gathered(loose, reading, dialect) if array else ()
    yield from _gathered(lines, reading, dialect)


def _gathered(loose: Groups, reading: Reading, dialect: Dialect) -> Iterator[Conversation]:
    reading.clock.require_order()
    for name, rows in loose:
        yield Conversation(drafts_of((Entry(*row) for row in rows), reading, dialect(reading)), name or None)


def _drop(loose: Groups, cut: Entry, reading: Reading) -> None:
    dropped = False
    for entry in (Entry(*row) for _, rows in loose for row in rows):
        if entry.fault:
            reading.fail(entry.line, entry.fault)
        dropped |= not entry.fault
    reading.fail(cut.line, f"{cut.fault}{'. No message of this list was imported' * dropped}")


def _set_aside(entry: Entry, loose: Groups, reading: Reading) -> None:
    value, name = entry.value, None
    if isinstance(value, dict):
        name = id_text(first_of(value, *SESSION_KEYS))
        reading.clock.observe(first_of(value, *TIME_KEYS), entry.line)
        value = {
            key: [item.value for item in entries_of(got, 0)] if is_list(got) else got for key, got in value.items()
        }
    with reading.record(entry.line):
        loose.add(loose.latest if entry.fault else name, (value, entry.line, 0, entry.fault))


def conversation_in(value: Any, line: int, reading: Reading, dialect: Dialect, messages: Any = None) -> Conversation:
    """The conversation of a list, or of an object that has one with perhaps an id, a title and a system prompt."""
    messages = messages_in(value) if messages is None else messages
    about: Json = value if isinstance(value, dict) else {}
    if not messages:
        reading.skip("empty conversation")
    for entry in entries_of(messages, line) if isinstance(messages, list) else getattr(messages, "head", ()):
        if isinstance(entry.value, dict):
            reading.clock.observe(first_of(entry.value, *TIME_KEYS), entry.line)
    reading.clock.require_order()
    system = flatten(about.get("system"), reading)
    opening = stamp([said("system", system)], line, None, None, 0) if system.strip() and messages else []
    conversation = Conversation(drafts_of(entries_of(messages, line), reading, dialect(reading), opening))
    conversation.title = first_of(about, "title", "name")
    with reading.record(line, "the conversation's time"):
        conversation.time = reading.clock.read(first_of(about, *TIME_KEYS), line)
    conversation.name = id_text(first_of(about, *SESSION_KEYS))
    # A request log gives each line an id of its own, though all continue one conversation.
    if not conversation.name and "model" not in about and (own := id_text(about.get("id"))):
        if len(own) >= UNIQUE_ID_CHARS:
            conversation.name = own
        else:
            conversation.label = own
    return conversation


def drafts_of(
    entries: Iterable[Entry], reading: Reading, convert: Convert, opening: Iterable[Draft] = ()
) -> Iterator[Draft]:
    yield from opening
    for place, entry in enumerate(entries, 1):
        drafts: list[Draft] = []
        with reading.record(entry.line, "" if entry.fault else f"message {place}"):
            message = object_in(entry)
            time = _time_of(message, entry.line, reading)
            made = convert(message)
            own_id = made[0].id if made and made[0].id else first_of(message, "id", "message_id")
            drafts = stamp(made, entry.line, own_id, time, place)
        yield from drafts


def _time_of(message: Json, line: int, reading: Reading) -> datetime | None:
    value = first_of(message, *TIME_KEYS)
    duration = isinstance(value, int | float) and 0 < value < 10_000 and value == message.get("time")
    if duration or (isinstance(value, str) and clock_only(value)):
        reading.notice("times without a date were not used")
        return None
    return reading.clock.read(value, line)


def unless_empty(drafts: list[Draft], reading: Reading) -> list[Draft]:
    if not drafts:
        reading.skip("empty message")
    return drafts
