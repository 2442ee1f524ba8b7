"""Stores what is new in an agent's session.

The transcript is the source, and is read as an import reads it. Where it lags, is broken or does not exist, the events'
own messages stand in. A stand-in is erased once the transcript has brought the same message.
"""

import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn

from longthread.cli.target import Target
from longthread.coding.events import Body, Ending, Event, Mark, endings_of
from longthread.coding.folder import digest
from longthread.coding.ledger import Ledger
from longthread.coding.tasks import Tasks
from longthread.errors import ConflictError, InvalidInputError, NotFoundError
from longthread.importer.readers import UNIQUE_ID_CHARS
from longthread.importer.run import Input, import_files
from longthread.language.frames import without_frames
from longthread.language.secrets import masked_message
from longthread.records.base import to_json
from longthread.records.messages import Added, Message, digest_of

_OWN_TOOLS, _OWN_RESULT = "longthread__", "[read from memory]"
_MOST_LIVE, _MOST_FAULTS = 100, 3


def capture(memory: Target, user: str, events: list[Event], ledger: Ledger) -> list[str]:
    """`events` are of one session. Returns the faults in what was read. An error means that it must be tried again."""
    first, transcript = events[0], next((each.transcript for each in reversed(events) if each.transcript), None)
    writer, faults = _Writer(memory, user, first, ledger), []
    # Codex's events say which server a tool belongs to. What is read from its transcript does not.
    writer.note_own_calls([body for event in events for body, _ in event.messages])
    if transcript and Path(transcript).is_file():
        faults += writer.read(transcript)
    elif transcript and any(each.name == "Stop" for each in events):
        faults.append(f"{transcript}: the transcript is missing, so only the events were stored")
    if missing := list(_missing(events, writer.endings, writer.place.last_mark)):
        agent = "codex" if any(each.agent == "codex" for each in events) else first.agent
        name = first.session if re.fullmatch("[a-zA-Z0-9_-]{1,100}", first.session) else digest(first.session)
        faults += writer.stand_in(missing, f"{agent}-{name}")
    writer.finish()
    if marks := [mark for event in events for _, mark in event.messages]:
        ledger.note_last_mark(first.session, digest(*marks[-1]))
    only_started = all(each.name == "SessionStart" for each in events)  # and so its transcript has no message yet
    return [] if only_started else faults[:_MOST_FAULTS]


def _missing(events: list[Event], endings: list[Ending], last: str | None) -> Iterator[tuple[Body, Mark]]:
    """The messages after the last that the transcript has. An earlier one, such as a command, never gets there."""
    messages = [message for event in events for message in event.messages]
    covered = (at for at in reversed(range(len(messages))) if any(map(messages[at][1].fits, reversed(endings))))
    for body, mark in messages[next(covered, -1) + 1 :]:
        if last != (last := digest(*mark)):  # hooks that are installed twice send each event twice
            yield body, mark


def _own_calls_in(body: Body) -> list[str]:
    """The ids of the calls to our own MCP tools."""
    calls = body.get("tool_calls") or ()
    return [call["id"] for call in calls if _OWN_TOOLS in (call.get("function") or {}).get("name", "")]


class _Writer:
    """Stands between the importer and the store."""

    def __init__(self, memory: Target, user: str, event: Event, ledger: Ledger) -> None:
        self._memory, self._user, self._session, self._ledger = memory, user, event.session, ledger
        self.place = ledger.place(event.session, event.project)
        self.endings: list[Ending] = []
        """Of every message that was read."""
        self._stored_as = self.place.stored_as
        self._read_as: str | None = None
        self._stand_ins = ledger.stand_ins(event.session)
        self._own_calls = ledger.own_calls(event.session)
        self._tasks = Tasks()

    def read(self, source: Input, **options: object) -> list[str]:
        self._read_as = None
        report = import_files(self, self._user, source, **options)  # type: ignore[arg-type]
        return [f"{each.file}{f', line {each.line}' if each.line else ''}: {each.reason}" for each in report.failures]

    def stand_in(self, messages: list[tuple[Body, Mark]], session_id: str) -> list[str]:
        self._stand_ins = {}
        stream = io.BytesIO(to_json({"messages": [body for body, _ in messages]}).encode())
        faults = self.read(("events.json", stream), session_id=session_id)
        self._ledger.note_stand_ins(self._session, {body["id"]: mark for body, mark in messages})
        return faults

    def note_own_calls(self, bodies: list[Body]) -> None:
        self._own_calls.update(calls := [call for body in bodies for call in _own_calls_in(body)])
        self._ledger.note_own_calls(self._session, calls)

    def finish(self) -> None:
        if self._stored_as:
            self._tasks.store(self._memory, self._user, self._stored_as)

    def add(self, user_id: str, session_id: str, messages: Sequence[Message], **options: Any) -> Added:
        self._read_as = self._read_as or session_id
        own = session_id == self._read_as  # the others are subagents, in transcripts of an older kind
        session_id = (self._stored_as or session_id) if own else session_id
        if options.get("dry_run"):
            # The importer asks whether the store has these. The answer does not matter here, and they are not masked.
            return Added(added=len(messages), duplicates=0, ids=[])
        keys = [self._key(session_id, each) for each in messages]
        sent, new = self._ledger.sent_among(keys), []
        replaced: list[str] = []
        for key, message in zip(keys, messages, strict=True):
            self._observe(body := message.body(), is_new=key not in sent)
            if key not in sent:
                twins = self._twins(body, but=replaced)
                replaced += twins
                if all(self._stored(session_id, each) for each in twins) and (fit := self._fit(message)):
                    new.append(fit)
        if new:
            self._send(session_id, new, options.get("title"))
            if own and not self._stored_as:
                self._ledger.note_stored_as(self._session, session_id)
                self._stored_as = session_id
        for message_id in replaced:
            self._memory.delete_message(user_id, session_id, message_id)
            self._ledger.drop_stand_in(self._session, message_id)
            del self._stand_ins[message_id]
        self._ledger.note_sent(set(keys) - sent)
        return Added(added=len(new), duplicates=len(messages) - len(new), ids=[])

    def _send(self, session_id: str, messages: list[Message], title: str | None) -> None:
        live, project = len(messages) <= _MOST_LIVE, self.place.project
        try:
            self._memory.add(self._user, session_id, messages, title=title, project=project, background=not live)
        except ConflictError as error:
            imported = {each.id for each in messages if each.id in error.ids and self._is_unmasked(session_id, each)}
            if not imported:
                raise
            if rest := [each for each in messages if each.id not in imported]:
                self._send(session_id, rest, title)

    def _is_unmasked(self, session_id: str, message: Message) -> bool:
        """An import has stored this message before, with its secrets."""
        fit = (stored := self._stored(session_id, str(message.id))) and self._fit(stored)
        return fit is not None and digest_of(fit.body()) == digest_of(message.body())

    def _key(self, session_id: str, message: Message) -> str:
        """A fork repeats its parent's messages under the same ids, and they are stored once."""
        unique = len(message.id or "") >= 2 * UNIQUE_ID_CHARS
        return digest(None if unique else session_id, message.id, digest_of(message.body()))

    def _observe(self, body: Body, *, is_new: bool) -> None:
        self.endings += endings_of(body)
        for call in body.get("tool_calls") or ():
            function = call.get("function") or {}
            self._tasks.observe(call["id"], function.get("name", ""), function.get("arguments", ""), is_new=is_new)
        self._own_calls.update(_own_calls_in(body))

    def _twins(self, body: Body, but: list[str]) -> list[str]:
        """The ids of the stand-ins for this message."""
        found: list[str] = []
        for ending in endings_of(body):
            fitting = (name for name, mark in self._stand_ins.items() if name not in but and mark.fits(ending))
            found += [name] if (name := next(fitting, None)) else []
        return found

    def _stored(self, session_id: str, message_id: str) -> Message | None:
        try:
            return self._memory.message(self._user, session_id, message_id)
        except NotFoundError:
            return None

    def _fit(self, message: Message) -> Message | None:
        """Without secrets, and without what came from memory. None if nothing is left."""
        content = message.content
        if message.tool_call_id in self._own_calls:
            content = _OWN_RESULT
        elif message.role != "tool" and isinstance(content, str) and (rest := without_frames(content)) != content:
            content = rest.strip() or None
            if not content and not message.tool_calls:
                return None
        return message.model_copy(update=masked_message(message.body() | {"content": content}, credentials=True))

    def __getattr__(self, name: str) -> NoReturn:
        """The importer's other calls are for archives and working notes."""
        raise InvalidInputError("is not a coding agent's transcript")
