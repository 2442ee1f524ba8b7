"""Stores conversations, and finds the session that each belongs to.

Most files carry no ids, and nothing in such a conversation both stays the same as it grows and tells it from every
other: many open with "hi". So the store is asked. A session is named after the conversation's opening, and each
message after its place. A conversation that continues the stored one meets only duplicates. One that departs from
it meets a conflict, and moves on to a session named after everything up to the departure.
"""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import chain
from typing import Any

from longthread.errors import ConflictError, InvalidInputError
from longthread.importer.cleaning import clean_body
from longthread.importer.reading import Conversation, Draft, Reading, fingerprint
from longthread.importer.target import Target
from longthread.records.base import MAX_ID_CHARS, parse, storable, to_json
from longthread.records.messages import MAX_MESSAGE_CHARS, Added, Message, digest_of
from longthread.records.sessions import MAX_TITLE_CHARS

BATCH_MESSAGES = 500
BATCH_CHARS = 2_000_000
UNIQUE_ID_CHARS = 16
"""An id this long is taken to be unique everywhere, as a UUID is and "1" or "msg_2" is not."""

_NOT_IN_IDS = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")
_NOT_IN_PATHS = re.compile("[\x00-\x1f\x7f\ud800-\udfff/\\\\?#%]|\\A\\.+\\Z")


@dataclass(frozen=True, slots=True)
class _Ready:
    """A valid message with its final id."""

    message: Message
    draft: Draft
    id: str
    digest: str
    size: int
    trail: str = ""
    """A hash of the conversation up to and including this message."""


class _Departure(Exception):
    """The conversation is not the one stored in the session that was tried."""

    def __init__(self, trail: str) -> None:
        self.trail = trail


class SessionWriter:
    """Stores one conversation."""

    def __init__(
        self, target: Target, user_id: str, conversation: Conversation, reading: Reading, file_time: datetime | None
    ) -> None:
        self._target = target
        self._user_id = user_id
        self._conversation = conversation
        self._reading = reading
        self._fallback_time = conversation.time or file_time
        self._fixed = conversation.unique or reading.options.session_id is not None
        self._session_id = self._first_id = ""
        self._tried: set[str] = set()
        self._added = self._duplicates = 0

    def write(self) -> str | None:
        """Returns the session's id, or None if the conversation has no message."""
        batches = self._batches()
        if (first := next(batches, None)) is None:
            return None
        self._choose_session(first)
        remaining: Iterator[list[_Ready]] | None = chain([first], batches)
        try:
            while remaining:
                remaining = self._store_all(remaining)
        except ConflictError as error:  # One that names no message: the session is closed.
            self._reading.fail(first[0].draft.line, str(error))
        self._count()
        if self._conversation.name and len(self._tried) > 1:
            name = self._conversation.name[:100]
            self._reading.notice(f"the session {name!r} holds another conversation, so this is {self._session_id!r}")
        self._reading.count_session(self._session_id)
        return self._session_id

    def _choose_session(self, batch: list[_Ready]) -> None:
        opening = next((ready for ready in batch if ready.message.role == "user"), batch[0])
        name = self._reading.options.session_id or self._conversation.name
        self._session_id = self._reading.options.session_id or _path_safe(
            name or f"{self._conversation.label}-{opening.trail}"
        )
        self._fixed |= not name and len(opening.draft.id or "") >= UNIQUE_ID_CHARS
        self._first_id = batch[0].id
        self._tried.add(self._session_id)

    def _store_all(self, batches: Iterator[list[_Ready]]) -> Iterator[list[_Ready]] | None:
        """Store every batch; or, after moving to another session, return the batches to start again with."""
        scratch = self._reading.scratch
        shelf, previous = scratch.number(), None
        for batch in batches:
            # Until something is added, a later batch may yet show that this is another conversation.
            if previous and not (self._fixed or self._added):
                scratch.shelve(shelf, [_packed(ready) for ready in previous])
            try:
                self._store(batch)
            except _Departure as departure:
                self._session_id = self._after(departure.trail)
                self._tried.add(self._session_id)
                self._duplicates = 0
                return chain(([_unpacked(*row) for row in rows] for rows in scratch.shelf(shelf)), [batch], batches)
            if self._fixed or self._added:
                self._fixed = True
                self._count()
            previous = batch
        return None

    def _after(self, trail: str) -> str:
        return _path_safe(f"{self._conversation.name or self._conversation.label}-{trail}")

    def _count(self) -> None:
        self._reading.tally.added += self._added
        self._reading.tally.duplicates += self._duplicates
        self._added = self._duplicates = 0

    def _store(self, batch: list[_Ready]) -> None:
        while batch:
            try:
                outcome = self._send(batch)
            except ConflictError as error:
                named = set(error.ids)
                clashing = [ready for ready in batch if ready.id in named]
                if not clashing:
                    raise
                if self._departs_at(clashing[0]):
                    raise _Departure(clashing[0].trail) from None
                clashed = {ready.id for ready in clashing}
                batch = [kept for ready in batch for kept in (self._settle(ready) if ready.id in clashed else [ready])]
            except InvalidInputError as error:
                if len(batch) > 1:
                    return self._store_halves(batch)
                return self._reading.fail(batch[0].draft.line, str(error))
            else:
                self._added += outcome.added
                self._duplicates += outcome.duplicates
                break
        return None

    def _departs_at(self, ready: _Ready) -> bool:
        """This conflict shows another conversation, rather than a changed message of the stored one."""
        if self._fixed or self._added or self._after(ready.trail) in self._tried:
            return False
        return not (self._conversation.name and ready.draft.id and ready.id != self._first_id)

    def _store_halves(self, batch: list[_Ready]) -> None:
        self._store(batch[: len(batch) // 2])
        self._store(batch[len(batch) // 2 :])

    def _settle(self, ready: _Ready) -> list[_Ready]:
        """What can still be stored of a message whose id is taken: the part that it has grown by, or nothing."""
        for pair in ready.draft.splits() if ready.draft.splits else ():
            earlier, rest = (self._ready(draft) for draft in pair)
            if earlier and rest:
                try:
                    self._duplicates += self._send([earlier]).duplicates
                except ConflictError:
                    continue
                return [rest]
        self._conflict(ready)
        return []

    def _conflict(self, ready: _Ready) -> None:
        self._reading.fail(
            ready.draft.line,
            f"the id {ready.id!r} already belongs to a message with other content, which was kept; "
            "delete that message or give this one another id",
        )

    def _send(self, batch: list[_Ready]) -> Added:
        if self._reading.options.dry_run:
            return self._rehearse(batch)
        messages = [ready.message for ready in batch]
        return self._target.add(self._user_id, self._session_id, messages, background=True, title=self._title())

    def _title(self) -> str | None:
        title = self._conversation.title
        if not isinstance(title, str) or self._reading.options.session_id:
            return None
        return " ".join(storable(title[:MAX_TITLE_CHARS]).split()) or None

    def _rehearse(self, batch: list[_Ready]) -> Added:
        """Count as a real run would, in which the earlier conversations of this import are stored by now."""
        scratch = self._reading.scratch
        earlier = {ready.id: scratch.get("rehearsed", self._session_id, ready.id) for ready in batch}
        if clashing := [ready.id for ready in batch if earlier[ready.id] not in (None, ready.digest)]:
            raise ConflictError("conflict", ids=clashing)
        fresh = [ready for ready in batch if earlier[ready.id] is None]
        messages = [ready.message for ready in fresh]
        added = self._target.add(self._user_id, self._session_id, messages, dry_run=True).added if fresh else 0
        for ready in fresh:
            scratch.put("rehearsed", self._session_id, ready.id, value=ready.digest)
        return Added(added=added, duplicates=len(batch) - added, ids=[])

    def _batches(self) -> Iterator[list[_Ready]]:
        batch: dict[str, _Ready] = {}
        size, trail = 0, ""
        for draft in _timed(self._conversation.drafts, self._fallback_time):
            if (ready := self._ready(draft, trail)) is None:
                continue
            if (twin := batch.get(ready.id)) is not None:
                if twin.digest == ready.digest:
                    self._reading.tally.duplicates += 1
                else:
                    self._conflict(ready)
                continue
            if batch and (len(batch) == BATCH_MESSAGES or size + ready.size > BATCH_CHARS):
                yield list(batch.values())
                batch, size = {}, 0
            batch[ready.id], size, trail = ready, size + ready.size, ready.trail
        if batch:
            yield list(batch.values())

    def _ready(self, draft: Draft, trail: str = "") -> _Ready | None:
        with self._reading.record(draft.line):
            body = draft.body if draft.verbatim else clean_body(draft.body, self._reading)
            size, digest = len(to_json(body)), digest_of(body)
            if size > MAX_MESSAGE_CHARS:
                raise InvalidInputError(f"this message is longer than the limit of {MAX_MESSAGE_CHARS:,} characters")
            said_at = int(draft.time.timestamp()) if draft.time and not draft.time_inferred else None
            trail = fingerprint(trail, digest, draft.id, said_at)
            message_id = _fitted(draft.id, _NOT_IN_IDS) if draft.id else self._id_by_place(draft, digest, trail)
            fields = {"id": message_id, "created_at": draft.time}
            flags = {"time_inferred": draft.time_inferred, "machine_written": draft.machine_written}
            message = parse(Message, {**body, **fields, **{flag: True for flag in flags if flags[flag]}})
            return _Ready(message, draft, message_id, digest, size, trail)
        return None

    def _id_by_place(self, draft: Draft, digest: str, trail: str) -> str:
        if self._reading.options.session_id:
            return f"at-{draft.place}-{trail}"
        return f"at-{draft.place}-{digest[:8]}" if self._conversation.unique else f"at-{draft.place}"


def _timed(drafts: Iterable[Draft], fallback: datetime | None) -> Iterator[Draft]:
    """A missing time borrows from the message before, else the next that has one, else the conversation or file."""
    waiting: list[Draft] | None = []
    latest, size = fallback, 0
    for draft in drafts:
        latest = draft.time or latest
        if waiting is not None:
            if draft.time is None and len(waiting) < BATCH_MESSAGES and size < BATCH_CHARS:
                waiting.append(draft)
                size += len(content) if isinstance(content := draft.body.get("content"), str) else 10_000
                continue
            yield from (replace(early, time=latest, time_inferred=True) for early in waiting)
            waiting = None
        yield draft if draft.time else replace(draft, time=latest, time_inferred=True)
    yield from (replace(early, time=fallback, time_inferred=True) for early in waiting or ())


def _packed(ready: _Ready) -> tuple[Any, ...]:
    fields = to_json(ready.message.model_dump(exclude_unset=True))
    return fields, ready.draft.line, ready.id, ready.digest, ready.size, ready.trail


def _unpacked(fields: str, line: int, *rest: Any) -> _Ready:
    return _Ready(parse(Message, json.loads(fields)), Draft({}, line), *rest)


def _path_safe(name: str) -> str:
    return _fitted(name, _NOT_IN_PATHS)


def _fitted(name: str, forbidden: re.Pattern[str]) -> str:
    """The name itself if it can be an id; else what can be kept of it, with a hash that keeps it distinct."""
    if len(name) <= MAX_ID_CHARS and not forbidden.search(name):
        return name
    return f"{forbidden.sub('-', name[:200])}-{fingerprint(name)}"
