"""Stores conversations, and finds the session that each belongs to.

Most files carry no ids, and nothing in such a conversation both stays the same as it grows and tells it from every
other: many open with "hi". So the store is asked. A session is named after the conversation's opening, and each
message after its position. A conversation that continues the stored one meets only duplicates. One that departs from
it meets a conflict, and moves on to a session named after everything up to the departure.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from itertools import chain, islice
from pathlib import Path

from longthread.errors import ConflictError, InvalidInputError, NotFoundError
from longthread.importer.cleaning import answer_of, clean_body
from longthread.importer.entries import Spool
from longthread.importer.projects import project_of
from longthread.importer.readers import UNIQUE_ID_CHARS, Conversation, FileImport, ParsedMessage, fingerprint
from longthread.importer.redaction import redacted
from longthread.records.base import MAX_ID_CHARS, parse, storable, to_json
from longthread.records.messages import Added, Message, digest_of
from longthread.records.sessions import MAX_TITLE_CHARS

BATCH_MESSAGES = 500
BATCH_CHARS = 2_000_000
_LOOK_AHEAD = 50

_NOT_IN_IDS = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")
_NOT_IN_PATHS = re.compile("[\x00-\x1f\x7f\ud800-\udfff/\\\\?#%]|\\A\\.+\\Z")


@dataclass(frozen=True, slots=True)
class _Prepared:
    """A valid message with its final id."""

    message: Message
    draft: ParsedMessage
    id: str
    digest: str
    size: int
    history: str = ""
    """A hash of the conversation up to and including this message."""


class SessionWriter:
    """Stores one conversation."""

    def __init__(self, conversation: Conversation, file: FileImport) -> None:
        self._conversation = conversation
        self._file = file
        self._add: Callable[..., Added] = partial(file.target.add, file.user_id)
        # Once the session is fixed, a conflict means a changed message and no longer another conversation.
        self._fixed = conversation.unique or file.options.session_id is not None
        self._session_id = self._first_id = ""
        self._project: str | None = None
        self._tried: set[str] = set()
        self._new: dict[str, bool] = {}
        self._added = self._duplicates = 0

    def write(self) -> str | None:
        """Return the session's id, or None if the conversation has no message."""
        places = [self._place(each) for each in self._conversation.directories if each and isinstance(each, str)]
        if any(is_left_out for _, is_left_out in places):
            self._file.skip("session of a project that is left out")
            return None
        self._project = self._file.options.project or next((name for name, _ in places), None)
        batches = self._batches()
        if (first := next(batches, None)) is None:
            return None
        opening = next((ready for ready in first if ready.message.role == "user"), first[0])
        name, self._first_id = self._conversation.name, first[0].id
        own = _fitted(name, _NOT_IN_PATHS) if name else self._session_after(opening)
        self._move_to(self._file.options.session_id or own)
        self._fixed |= not name and len(opening.draft.id or "") >= UNIQUE_ID_CHARS
        try:
            self._store_all(chain([first], batches))
        except ConflictError as error:  # It names no message, so the session is closed.
            self._file.fail(first[0].draft.line, str(error))
        self._count()
        abandoned, self._file.abandoned = self._file.abandoned, []
        if not (self._file.options.dry_run or self._file.options.session_id) and abandoned:
            with suppress(NotFoundError):  # Every message was refused, so the session was never made.
                self._file.target.sessions.abandon(self._file.user_id, self._session_id, abandoned)
        if name and len(self._tried) > 1:
            self._file.notice(f"the session {own!r} holds another conversation, so this is {self._session_id!r}")
        self._file.count_session(self._session_id)
        return self._session_id

    def _place(self, directory: str) -> tuple[str, bool]:
        """Name a project as the hooks do. A file that was uploaded says nothing about this machine's folders."""
        with suppress(OSError, ValueError):
            if self._file.source.path and Path(directory).is_absolute():
                return project_of(Path(directory))
        return _fitted(directory, _NOT_IN_IDS), False

    def _store_all(self, batches: Iterator[list[_Prepared]]) -> None:
        # Until something is added, a later batch may yet show that this is another conversation, to be sent again.
        known: Spool[list[_Prepared]] = Spool(self._file.scratch)
        latest = None
        while batch := next(batches, None):
            if latest and not self._fixed:
                known.append(latest)
            latest = batch
            if departure := self._store(batch):
                self._move_to(self._session_after(departure))
                batches, known, latest = chain(known.values(), [batch], batches), Spool(self._file.scratch), None
            elif self._fixed or self._added:
                self._fixed = True
                self._count()

    def _move_to(self, session_id: str) -> None:
        self._session_id, self._duplicates = session_id, 0
        self._tried.add(session_id)

    def _session_after(self, ready: _Prepared) -> str:
        return _fitted(f"{self._conversation.name or self._conversation.label}-{ready.history}", _NOT_IN_PATHS)

    def _count(self) -> None:
        self._file.tally.stored(self._added, self._duplicates)
        self._added = self._duplicates = 0

    def _store(self, batch: list[_Prepared]) -> _Prepared | None:
        """Return the message at which the conversation departs from the stored one, if it does."""
        while batch:
            try:
                outcome = self._send(batch)
            except ConflictError as error:
                taken = set(error.ids)
                if not (first := next((ready for ready in batch if ready.id in taken), None)):
                    raise
                if self._departs_at(first):
                    return first
                batch = [kept for ready in batch for kept in (self._new_part(ready) if ready.id in taken else [ready])]
            except InvalidInputError as error:
                # Halving finds the message at fault, and gets under a server's limit on the size of a request.
                if half := len(batch) // 2:
                    return self._store(batch[:half]) or self._store(batch[half:])
                self._file.fail(batch[0].draft.line, str(error))
                break
            else:
                self._added += outcome.added
                self._duplicates += outcome.duplicates
                break
        return None

    def _departs_at(self, ready: _Prepared) -> bool:
        """Tell whether this conflict shows another conversation, rather than a changed message of the stored one."""
        if self._fixed or self._added or self._session_after(ready) in self._tried:
            return False
        return not (self._conversation.name and ready.draft.id and ready.id != self._first_id)

    def _new_part(self, ready: _Prepared) -> list[_Prepared]:
        """Return what can still be stored of a message whose id is taken: the part that it has grown by, or nothing."""
        for pair in ready.draft.earlier_states() if ready.draft.earlier_states else ():
            earlier, rest = (self._prepare(draft) for draft in pair)
            if earlier and rest:
                try:
                    self._duplicates += self._send([earlier]).duplicates
                except ConflictError:
                    continue
                return [rest]
        if self._conversation.redactor and self._conversation.unique:
            self._duplicates += 1  # An agent never reuses an id, so this message was stored under other masking.
        else:
            self._conflict(ready)
        return []

    def _conflict(self, ready: _Prepared) -> None:
        cause = f"the id {ready.id!r} already belongs to a message with other content, which was kept"
        self._file.fail(ready.draft.line, f"{cause}; delete that message or give this one another id")

    def _send(self, batch: list[_Prepared]) -> Added:
        if self._file.options.dry_run:
            return self._count_without_writing(batch)
        messages = [ready.message for ready in batch]
        if self._file.options.session_id:
            return self._add(self._session_id, messages, background=True)
        project = self._project if self._project and self._is_new(messages[0]) else None
        return self._add(self._session_id, messages, background=True, title=self._title(), project=project)

    def _is_new(self, opening: Message) -> bool:
        """Naming a project moves a session, and one that is stored already stays where it was put."""
        if self._session_id not in self._new:
            self._new[self._session_id] = False
            with suppress(ConflictError):
                self._new[self._session_id] = bool(self._add(self._session_id, [opening], dry_run=True).added)
        return self._new[self._session_id]

    def _title(self) -> str | None:
        if not isinstance(title := self._conversation.title, str):
            return None
        if self._conversation.redactor:
            title = redacted(title, mask_secrets=self._file.mask_secrets, typed=True)
        return " ".join(storable(title[:MAX_TITLE_CHARS]).split()) or None

    def _count_without_writing(self, batch: list[_Prepared]) -> Added:
        """Count as a real run would, in which the earlier conversations of this import are stored by now."""
        scratch = self._file.scratch
        earlier = {ready.id: scratch.get("counted", self._session_id, ready.id) for ready in batch}
        if clashing := [ready.id for ready in batch if earlier[ready.id] not in (None, ready.digest)]:
            raise ConflictError("conflict", ids=clashing)
        fresh = [ready for ready in batch if earlier[ready.id] is None]
        messages = [ready.message for ready in fresh]
        added = self._add(self._session_id, messages, dry_run=True).added if fresh else 0
        for ready in fresh:
            scratch.first_time("counted", self._session_id, ready.id, value=ready.digest)
        return Added(added=added, duplicates=len(batch) - added, ids=[])

    def _batches(self) -> Iterator[list[_Prepared]]:
        batch: dict[str, _Prepared] = {}
        size, history = 0, ""
        started = self._conversation.time or self._file.source.modified
        for draft in _with_times(iter(self._conversation.drafts), started):
            if (ready := self._prepare(draft, history)) is None:
                continue
            if (twin := batch.get(ready.id)) is not None:
                if twin.digest == ready.digest:
                    self._file.tally.duplicates += 1
                else:
                    self._conflict(ready)
                continue
            if batch and (len(batch) == BATCH_MESSAGES or size + ready.size > BATCH_CHARS):
                yield list(batch.values())
                batch, size = {}, 0
            batch[ready.id], size, history = ready, size + ready.size, ready.history
        if batch:
            yield list(batch.values())

    def _prepare(self, draft: ParsedMessage, history: str = "") -> _Prepared | None:
        with self._file.record(draft.line):
            body = draft.body if draft.verbatim else clean_body(draft.body, self._file)
            size, digest = len(to_json(body)), digest_of(body)
            said_at = int(draft.time.timestamp()) if draft.time and not draft.time_inferred else None
            history = fingerprint(history, digest, draft.id, said_at)
            message_id = _fitted(draft.id, _NOT_IN_IDS) if draft.id else self._id_by_position(draft, digest, history)
            if redactor := self._conversation.redactor:  # This follows the id, which must not depend on masking.
                if (kept := redactor.message(body, mask_secrets=self._file.mask_secrets)) is None:
                    self._file.skip("private text, or text that a hook added")
                    return None
                body, digest = kept, digest_of(kept)
            if not draft.verbatim and (answer := answer_of(body)) is not body:
                if not (answer["content"] or "tool_calls" in answer or "function_call" in answer):
                    self._file.skip("reasoning")
                    return None
                self._file.leave_out("reasoning")
                body, digest = answer, digest_of(answer)
            flags = {flag: True for flag in ("time_inferred", "machine_written") if getattr(draft, flag)}
            message = parse(Message, {**body, "id": message_id, "created_at": draft.time, **flags})
            return _Prepared(message, draft, message_id, digest, size, history)
        return None

    def _id_by_position(self, draft: ParsedMessage, digest: str, history: str) -> str:
        if self._file.options.session_id:
            return f"at-{draft.position}-{history}"
        return f"at-{draft.position}-{digest[:8]}" if self._conversation.unique else f"at-{draft.position}"


def _with_times(drafts: Iterator[ParsedMessage], fallback: datetime | None) -> Iterator[ParsedMessage]:
    """A missing time borrows from the message before, else from one soon after, else from the conversation or file."""
    head = list(islice(drafts, _LOOK_AHEAD))
    latest = next((draft.time for draft in head if draft.time), fallback)
    for draft in chain(head, drafts):
        latest = draft.time or latest
        yield draft if draft.time else replace(draft, time=latest, time_inferred=True)


def _fitted(name: str, forbidden: re.Pattern[str]) -> str:
    """Return the name itself if it can be an id; else what can be kept of it, with a hash that keeps it distinct."""
    if len(name) <= MAX_ID_CHARS and not forbidden.search(name):
        return name
    return f"{forbidden.sub('-', name[:200])}-{fingerprint(name)}"
