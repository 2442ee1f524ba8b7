"""The containers that lists of messages come in, whatever their dialect.

A bare list, an object with `messages`, a list or lines of such objects, or one message a line.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import datetime
from functools import partial
from itertools import chain, groupby
from typing import Any

from longthread.errors import InvalidInputError
from longthread.importer.entries import Entry, Json, Spool, entries_of, first_of, id_text, object_in, sample_of
from longthread.importer.formats.content import flatten, holds_text, text_message
from longthread.importer.readers import UNIQUE_ID_CHARS, Conversation, FileImport, Format, ParsedMessage, with_origin
from longthread.importer.times import CLOCK_ONLY

TIME_KEYS = ["created_at", "timestamp", "time", "create_time", "createdAt", "created", "datetime", "date", "sent_at"]
TIME_KEYS += ["sentAt", "inserted_at", "createTime", "created_time", "ts"]
SESSION_KEYS = ("session_id", "sessionId", "conversation_id", "conversationId", "thread_id", "chat_id", "session")
_PLACEHOLDER_ID = "__fake_id__"  # OpenAI's Agents SDK gives it to every item of a model that has no ids.
_MESSAGE_LISTS = ("messages", "chat_history", "history", "conversation", "conversations")

Convert = Callable[[Json], list[ParsedMessage]]
"""Turns one message of a dialect into drafts. One is made for each conversation, so it may keep state."""
Dialect = Callable[[FileImport], Convert]


def messages_in(value: object) -> Any:
    """Return the list of messages that a value is or has, if any."""
    found = (value.get(key) for key in _MESSAGE_LISTS) if isinstance(value, dict) else [value]
    return next((each for each in found if isinstance(each, list)), None)


def holds(value: object, is_message: Callable[[Json], bool]) -> bool:
    """Tell whether the value is a message of this dialect, or a container of such."""
    return (isinstance(value, dict) and is_message(value)) or any(map(is_message, sample_of(messages_in(value))))


def of_messages(name: str, is_message: Callable[[Json], bool], dialect: Dialect) -> Format:
    """Return the format of one dialect's messages, in any container."""
    return Format(name, partial(holds, is_message=is_message), partial(read_lists, dialect=dialect))


def read_lists(entries: Iterator[Entry], file: FileImport, dialect: Dialect) -> Iterator[Conversation]:
    """Loose messages wait until their array or file is through, since sessions may be interleaved.

    So a conversation whose JSON breaks off is not stored in part, while a file of lines loses only its bad lines.
    """
    lines: Spool[Entry] = Spool(file.scratch)
    for array, run in groupby(entries, lambda entry: entry.array):
        loose = Spool[Entry](file.scratch) if array else lines
        for entry in run:
            with file.record(entry.line):
                value = entry.value if isinstance(entry.value, dict) else {}
                if messages_in(value) is None or "role" in value:
                    file.times.observe(first_of(value, *TIME_KEYS), entry.line)
                    loose.append(entry, loose.last_key if entry.fault else id_text(first_of(value, *SESSION_KEYS)))
                else:
                    yield conversation_in(value, entry.line, file, dialect)
        if array:
            yield from gathered(loose, file, dialect)
    yield from gathered(lines, file, dialect)


def gathered(loose: Spool[Entry], file: FileImport, dialect: Dialect) -> Iterator[Conversation]:
    """Return a conversation for each session of the messages that waited."""
    file.times.require_order()
    for name, entries in loose.groups():
        yield Conversation(drafts_of(entries, file, dialect(file)), name)


def conversation_in(about: Json, line: int, file: FileImport, dialect: Dialect) -> Conversation:
    """Return the conversation of an object that has a list of messages, and perhaps an id, title and system prompt."""
    messages = messages_in(about)
    read = ["system", *(key for key in about if about[key] is messages)]
    if not messages:
        unless_empty([], file, about, *read, what="conversation")
    for key in _unread_text(about, read):
        file.leave_out(f"key {key}")
    for message in messages:
        file.times.observe(isinstance(message, dict) and first_of(message, *TIME_KEYS), line)
    file.times.require_order()
    system = flatten(about.get("system"), file)
    opening = with_origin([text_message("system", system)], line, None, None, 0) if system.strip() and messages else []
    conversation = Conversation(chain(opening, drafts_of(entries_of(messages, line), file, dialect(file))))
    conversation.title = first_of(about, "title", "name")
    with file.record(line, "the conversation's time"):
        conversation.time = file.times.parse(first_of(about, *TIME_KEYS), line)
    conversation.name = id_text(first_of(about, *SESSION_KEYS))
    # A request log gives each line an id of its own, though all continue one conversation.
    if not conversation.name and "model" not in about and (own := id_text(about.get("id"))):
        if len(own) >= UNIQUE_ID_CHARS:
            conversation.name = own
        else:
            conversation.label = own
    return conversation


def drafts_of(entries: Iterable[Entry], file: FileImport, convert: Convert) -> Iterator[ParsedMessage]:
    for position, entry in enumerate(entries, 1):
        with file.record(entry.line, "" if entry.fault else f"message {position}"):
            message = object_in(entry)
            time = _time_of(message, entry.line, file)
            own_id = first_of(message, "id", "message_id")
            yield from with_origin(convert(message), entry.line, own_id != _PLACEHOLDER_ID and own_id, time, position)


def _time_of(message: Json, line: int, file: FileImport) -> datetime | None:
    value = first_of(message, *TIME_KEYS)
    duration = isinstance(value, int | float) and 0 < value < 10_000 and value == first_of(message, "time", "ts")
    if duration or (isinstance(value, str) and CLOCK_ONLY.fullmatch(value)):
        file.notice("times without a date were not used")
        return None
    return file.times.parse(value, line)


def unless_empty(
    drafts: list[ParsedMessage], file: FileImport, record: Json, *read: str, what: str = "message"
) -> list[ParsedMessage]:
    """A record that gave nothing is empty only if no field, besides those that were `read`, holds text."""
    if not drafts:
        if unread := _unread_text(record, read):
            raise InvalidInputError(f"this {what} has its text under {unread[0][:40]!r}, where it is not expected")
        file.skip(f"empty {what}")
    return drafts


def _unread_text(record: Json, read: Collection[str]) -> list[str]:
    return [key for key, value in record.items() if key not in read and holds_text({key: value})]
