"""Stores what is new in an agent's session.

The transcript is read from an offset, by the importer's own readers, so a hook and an import store the same messages.
An event waits until the transcript has its message. Only if that does not happen is the event's own message stored.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import IO, Any, cast

from longthread.coding.events import Ending, Event, Mark, endings_of, masks_secrets
from longthread.coding.state import HookState, Progress
from longthread.facade.target import Target
from longthread.importer.cleaning import clean_body
from longthread.importer.entries import Entry, Scratch
from longthread.importer.formats import claude_code, codex
from longthread.importer.projects import digest
from longthread.importer.readers import UNIQUE_ID_CHARS, Conversation, FileImport, InputFile, ParsedMessage, Tally
from longthread.importer.redaction import Redactor
from longthread.importer.session_writer import SessionWriter
from longthread.importer.times import TimeParser
from longthread.language.agent_work import TO_DO_WORDS, changed_files
from longthread.records.imports import ImportOptions
from longthread.records.messages import Added, Message, digest_of

# The last few messages are read again, since a reply may still grow and an event may come after its line.
_OVERLAP = 10
_MOST_LIVE, _MOST_FAULTS, _MOST_FILES = 100, 3, 20


class Capture:
    """One attempt to store the events of one session. After an error, nothing is recorded and it can be made again."""

    def __init__(self, memory: Target, user: str, events: list[Event], state: HookState) -> None:
        self._memory, self._user, self._state, self._session = memory, user, state, events[0].session
        self._project, self._stored_as, _ = state.place(self._session, events[0].project)
        self._progress = state.progress(self._session)
        self._early = [Mark(*mark) for mark in self._progress.early]
        self.sessions, self._tally = memory.sessions, Tally()
        self._has_edited = self._has_planned = False
        self._sent: set[str] = set()
        self._endings: list[tuple[int, Ending]] = []
        self._path = next((each.transcript for each in reversed(events) if each.transcript), None)
        names = [each.file.name for each in events]
        done = names.index(self._progress.last_event) + 1 if self._progress.last_event in names else 0
        self._events = events[done:]  # A crash may have come between saving and emptying the inbox.

    def run(self, *, last_chance: bool) -> tuple[list[Event], list[str]]:
        """Return the events that still wait for the transcript, and the faults in what was read."""
        path = self._path
        with closing((scratch := Scratch()).db):
            source = InputFile(path or "events")
            file = FileImport(source, self, self._user, ImportOptions(), TimeParser(), self._tally, scratch)
            file.mask_secrets = masks_secrets()
            if path and Path(path).is_file():
                with Path(path).open("rb") as stream:
                    self._read(stream, file)
            waiting = self._beyond_transcript()
            if waiting and (last_chance or not path):
                if path and not self._endings:
                    file.fail(None, "no message could be read from the transcript, so the events were stored")
                self._store_events(waiting, file)
                waiting = []
        for event in self._events[: len(self._events) - len(waiting)]:
            self._progress.last_event = event.file.name
            self._progress.last_mark = digest(*event.messages[-1][1]) if event.messages else self._progress.last_mark
        if self._stored_as and (self._has_edited or self._has_planned):
            self._update_task_state(self._stored_as)
        self._progress.early = self._early if path else []
        self._state.save(self._session, self._stored_as, self._progress, self._sent)
        faults = self._tally.failures[:_MOST_FAULTS]
        return waiting, [f"{each.file}{f', line {each.line}' if each.line else ''}: {each.reason}" for each in faults]

    def add(self, user_id: str, session_id: str, messages: Sequence[Message], **options: Any) -> Added:
        """Take the importer's writes. Unlike an import's, they name the project, and a turn is indexed first."""
        options |= {"project": self._project, "background": len(messages) > _MOST_LIVE}
        for body in (message.body() for message in messages if message.tool_calls):
            self._has_edited |= bool(changed_files([body]))
            self._has_planned |= any(word in str(body["tool_calls"]) for word in TO_DO_WORDS)
        return self._memory.add(user_id, session_id, messages, **options)

    def _update_task_state(self, session_id: str) -> None:
        """The text comes from the store, so what the user has erased is not derived again."""
        work, state = self._memory.summaries.digest(self._user, session_id), self._memory.state
        files = [each for each in state.get(self._user, session_id).important_files if each not in work.files]
        changes: dict[str, Any] = {"important_files": [*files, *work.files][-_MOST_FILES:]}
        if self._has_planned:
            changes |= {"plan": work.to_do, "next_action": next(iter(work.to_do), None), "completed": work.done}
        state.update(self._user, session_id, **changes)

    def _read(self, stream: IO[bytes], file: FileImport) -> None:
        stream.seek(self._progress.offset)
        if self._progress.offset and digest(stream.readline()) != self._progress.check:
            self._progress = Progress(last_mark=self._progress.last_mark)
        stream.seek(self._progress.offset)
        offsets: dict[int, int] = {}
        entries, head = _entries(stream, self._progress.lines, offsets), []
        for entry in entries:
            head.append(entry)
            if agent := next((each for each in (codex.FORMAT, claude_code.FORMAT) if each.claims(entry.value)), None):
                break
        else:
            return
        starts: list[tuple[int, int]] = []
        conversations = agent.read(chain(head, entries), file)
        own = next(conversations, None)
        if file.lacks_start and self._progress.offset:  # The user has rewound to before the offset.
            self._progress = replace(self._progress, offset=0, lines=0, position=0, check="")
            self._read(stream, file)
            return
        if own:
            own.name = self._stored_as or own.name or self._default_name()
            written = self._write(own, self._observed(own.drafts, starts), file)
            self._stored_as = written or (own.name if starts else self._stored_as)
        for other in conversations:  # Older transcripts hold their subagents, which are named by their first lines.
            first = next(drafts := iter(other.drafts), None)
            starts = [start for start in starts if not first or start[0] < first.line]
            self._write(other, chain([first] if first else [], drafts), file)
        for line, position in starts[-_OVERLAP:][:1]:
            stream.seek(offsets[line])
            self._progress.offset, self._progress.check = offsets[line], digest(stream.readline())
            self._progress.lines, self._progress.position = line - 1, position

    def _observed(self, drafts: Iterable[ParsedMessage], starts: list[tuple[int, int]]) -> Iterator[ParsedMessage]:
        """Number the messages as a reading from the top would, and note those at which a reading can start."""
        for draft in drafts:
            number, dot, part = draft.position.partition(".")
            position = self._progress.position + int(number or 0)
            draft.position = f"{position}{dot}{part}"
            if draft.body["role"] != "tool" and not dot and not draft.machine_written:
                starts.append((draft.line, max(position - 1, 0)))
            self._endings += [(draft.line, ending) for ending in endings_of(draft.body)]
            yield draft

    def _write(self, conversation: Conversation, drafts: Iterable[ParsedMessage], file: FileImport) -> str | None:
        new = self._new(conversation, drafts, file)
        return SessionWriter(replace(conversation, drafts=new, unique=True, directories=()), file).write()

    def _new(self, of: Conversation, drafts: Iterable[ParsedMessage], file: FileImport) -> Iterator[ParsedMessage]:
        for draft in drafts:
            content = digest_of(clean_body(draft.body, file))
            own_id = draft.id or f"at-{draft.position}-{content[:8]}"
            # A fork repeats its parent's messages under the same ids, and they are stored once.
            self._sent.add(key := digest(None if len(own_id) >= 2 * UNIQUE_ID_CHARS else of.name, own_id, content))
            cast(Redactor, of.redactor).note_calls(draft.body)
            if not self._state.was_sent(key) and self._keep_unstored(draft):
                yield draft

    def _keep_unstored(self, draft: ParsedMessage) -> bool:
        """Take out of a message the parts that were stored from events. Return False if nothing is left."""
        body, endings = draft.body, endings_of(draft.body)
        for ending in list(endings) if self._early else ():
            if mark := next((each for each in self._early if each.fits(ending)), None):
                self._early.remove(mark)
                with suppress(ValueError):
                    self._endings.remove((draft.line, ending))
                endings.remove(ending)
                calls = [call for call in body.get("tool_calls") or () if ("call", f"={call['id']}") in endings]
                text = body["content"] if endings and endings[0][0] != "call" else None
                draft.body = {**body, "content": text, "tool_calls": calls or None}
        return bool(endings)

    def _beyond_transcript(self) -> list[Event]:
        """Return the events after the last that the transcript has. An earlier one, such as a command, never comes."""
        waiting: list[Event] = []
        last_mark = self._progress.last_mark
        for event in self._events:
            # Hooks that are installed twice send each event twice.
            is_new = bool(event.messages) and last_mark != (last_mark := digest(*event.messages[-1][1]))
            if is_new and (line := self._line_of(event.messages[-1][1])):
                waiting, self._early, self._progress.matched = [], [], max(line, self._progress.matched)
            elif is_new or waiting:
                waiting.append(event if is_new else event._replace(messages=[]))
        return waiting

    def _line_of(self, mark: Mark) -> int | None:
        """People repeat their words, so a text is looked for only after the last match. A call's id is unique."""
        after = 0 if mark.kind in ("call", "result") else self._progress.matched
        return next((line for line, ending in self._endings if line > after and mark.fits(ending)), None)

    def _store_events(self, events: list[Event], file: FileImport) -> None:
        drafts = []
        for body, mark in (message for event in events for message in event.messages):
            if mark.kind != "call" or not self._line_of(mark):
                rest = {key: value for key, value in body.items() if key not in ("id", "created_at")}
                drafts.append(ParsedMessage(rest, id=body["id"], time=datetime.fromisoformat(body["created_at"])))
                self._early.append(mark)
        conversation = Conversation(drafts, self._stored_as or self._default_name(), unique=True, redactor=Redactor())
        self._stored_as = SessionWriter(conversation, file).write() or self._stored_as

    def _default_name(self) -> str:
        agent = "codex" if any(each.agent == "codex" for each in self._events) else "claude-code"
        return f"{agent}-{self._session}"


def _entries(stream: IO[bytes], lines_before: int, offsets: dict[int, int]) -> Iterator[Entry]:
    """Parse the lines from the stream's position on, and note where each starts. An unfinished last one is left."""
    offset = stream.tell()
    for number, line in enumerate(stream, lines_before + 1):
        offsets[number], offset = offset, offset + len(line)
        try:
            yield Entry(json.loads(line.decode("utf-8-sig", "replace")), number)
        except (ValueError, RecursionError) as error:
            if line.endswith(b"\n") and line.strip():
                yield Entry(None, number, fault=f"this line is not JSON: {error}")
