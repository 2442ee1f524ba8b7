"""What a caller does to a memory, and how it lasts: a write, a correction, a pin, a move and a deletion.

A statement is stored with each message that makes it, and a correction or a pin on top of each. So it holds whichever
of these messages is deleted or moved, and goes with the last.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from difflib import SequenceMatcher
from typing import Any

from sqlalchemy import Connection, Row

from longthread.errors import ConflictError, NotFoundError, refusal
from longthread.ingest import erasing
from longthread.ingest.invalidating import invalidate, memories_changed
from longthread.jobs import queue
from longthread.jobs.queue import Work
from longthread.language.secrets import masked_json
from longthread.memory import hiding
from longthread.memory.clauses import clauses
from longthread.memory.grammar import has
from longthread.memory.reading import condition_of, is_personal
from longthread.records.base import parse
from longthread.records.inspection import Amendment
from longthread.records.memories import Memory, MemoryWrite, value_text
from longthread.records.messages import StoredMessage
from longthread.store import erasure, hidden, history, memories, proxied, revisions, sessions
from longthread.store.memories import Entry, Stored

_MENDED = 0.85  # Two wordings that are at least this alike differ by a typo.
_COMPARED_CHARS = 2000


def write(connection: Connection, user_pk: int, key: str, given: MemoryWrite, ttls: Mapping[str, float]) -> Memory:
    """A write to a distilled memory's key amends what was said, and is no new statement."""
    now = datetime.now(UTC)
    if given.valid_from is not None and given.valid_from > now:
        raise refusal("valid_from", "must not lie in the future")
    last = memories.last_value(connection, user_pk, key, given.agent_id, given.project)
    said = last if last and last.message_pk else None
    project = (said.memory.project if said else given.project) or ""
    kind = given.kind or (said.memory.kind if said else "note")
    ttl = given.ttl_seconds or ttls.get(kind)
    expiry = None if ttl is None else now + timedelta(seconds=ttl)
    entry = Entry(key, given.value, kind, "written", now, expiry, given.pinned, given.agent_id)
    entry = replace(entry, project=project, metadata=given.metadata or {})
    if said:
        entry = _amending(connection, user_pk, said, entry)
    # A distilled value has its message's date, which a client's clock may have put ahead of ours.
    if last and last.timeline == (key, given.agent_id, project or None):
        entry = replace(entry, valid_from=max(entry.valid_from, last.memory.valid_from))
    memory = memories.add(connection, user_pk, replace(entry, valid_from=given.valid_from or entry.valid_from))
    if said:
        spread(connection, user_pk, key, project)
    memories_changed(connection, user_pk)
    return memory


def _amending(connection: Connection, user_pk: int, said: Stored, written: Entry) -> Entry:
    """An amendment keeps the source, the date and the condition of what was said. A mere pin keeps its origin too."""
    was = said.memory
    entry = replace(written, message_pk=said.message_pk, applies_when=said.applies_when, in_profile=True)
    if (written.value, written.kind) != (was.value, was.kind):
        # A condition changes only if the new words say for themselves when they apply.
        text = value_text(written.value)
        limit = condition_of(text) or (None if has("standing", text) else said.applies_when)
        return replace(entry, valid_from=was.valid_from, applies_when=limit if written.kind == "instruction" else None)
    if was.retired_by and not written.pinned:  # It is brought back, and holds from now on by the caller's word.
        pks = [each.pk for each in memories.timeline(connection, user_pk, was.key, None, was.project or "")]
        invalidate(connection, user_pk, [said.message_pk or 0], pks)
        revisions.delete(connection, pks, later=[])
        return entry
    return replace(entry, valid_from=was.valid_from, origin=was.origin)


def spread(connection: Connection, user_pk: int, key: str, project: str) -> None:
    """Put the latest correction or pin of a key on each message that states it."""
    values = [
        e for e in memories.every_value(connection, user_pk, key=key, project=project) if e.is_shown and e.message_pk
    ]
    statements: dict[int | None, Stored] = {}
    tops, marks = {}, {}
    for each in values:
        tops[each.memory.agent_id, each.message_pk] = each
        if each.memory.agent_id or statements.setdefault(each.message_pk, each) is not each:
            marks[each.memory.agent_id] = each
    for agent_id, mark in marks.items():
        for message_pk, said in statements.items():
            top = tops.get((agent_id, message_pk), said)
            entry = replace(mark.entry(), message_pk=message_pk, valid_from=top.memory.valid_from)
            if mark.memory.origin != "written":
                entry = replace(entry, value=said.memory.value)
            if entry != top.entry():
                memories.add(connection, user_pk, entry)


def delete(connection: Connection, user_pk: int, values: Sequence[Stored]) -> list[str]:
    """Delete a key's values, and note where they were said, so that those words are not distilled again."""
    for each in values:
        if each.memory.origin != "written" and (turn := history.text_by_pk(connection, each.message_pk or 0)):
            revisions.note_deletion(connection, turn.pk, *span_of(turn.text, each.text))
    return erasing.remove_memories(connection, user_pk, values)


def span_of(text: str, words: str) -> tuple[int, int]:
    """An LLM's wording is not in the text, and stands for all of it."""
    return (at, at + len(words)) if (at := text.find(words)) >= 0 else (0, len(text))


@contextmanager
def kept(connection: Connection, session: Row[Any], edited_pk: int) -> Iterator[None]:
    """Wraps an edit, which stores messages again under new keys. What a person did to their memories goes with them.

    A request to forget is read again if it is in the edited message, or in one that stays in the conversation.
    """
    user_pk, newest = session.user_pk, revisions.newest_message(connection)
    session_pks = [session.pk, *(each.pk for each in proxied.abandoned_branches(connection, user_pk, session.id))]
    values = defaultdict(list)
    for each in (each for pk in session_pks for each in memories.every_value(connection, user_pk, session_pk=pk)):
        values[each.message_pk or 0, each.memory.key].append(each)
    marked = {where: found for where, found in values.items() if not all(each.is_distillers for each in found)}
    deleted = revisions.deletions(connection, session_pks)
    requests = [each for each in hidden.requests(connection, user_pk) if each.session_pk == session.pk]
    pks = {*(pk for pk, _ in marked), *(pk for pk, *_ in deleted), *(each.message_pk or 0 for each in requests)}
    texts = {pk: turn.text for pk in pks if (turn := history.text_by_pk(connection, pk))}
    yield
    gone = {pk: text for pk, text in texts.items() if history.text_by_pk(connection, pk) is None}
    stored = revisions.user_turns_since(connection, user_pk, newest) if gone else []
    new = [turn for pk in stored if (turn := history.text_by_pk(connection, pk))]
    new.sort(key=lambda turn: turn.session_pk != session.pk)
    for (pk, key), found in marked.items():
        if pk in gone and (now := _successor(gone[pk][slice(*span_of(gone[pk], found[0].text))], new)):
            for each in found:
                value = now[1] if each.memory.origin == "quoted" else each.memory.value
                memories.add(connection, user_pk, replace(each.entry(), value=value, message_pk=now[0].pk))
            spread(connection, user_pk, key, found[0].memory.project or "")
            memories_changed(connection, user_pk)
    for pk, start, end, *_ in deleted:
        if pk in gone and (now := _successor(gone[pk][start:end], new)):
            revisions.note_deletion(connection, now[0].pk, *span_of(now[0].text, now[1]))
    staying = {turn.text for turn in new if turn.session_pk == session.pk}
    for request in requests:
        if request.message_pk in gone and (request.message_pk == edited_pk or gone[request.message_pk] in staying):
            hiding.withdraw(connection, user_pk, request.id)


def _successor(words: str, turns: Sequence[StoredMessage]) -> tuple[StoredMessage, str] | None:
    """The first turn that has these words, perhaps with a typo mended, and its wording of them."""
    for turn in turns:
        if words in (text := turn.text):
            return turn, words
        for other in (*(text[start:end] for start, end, _ in clauses(text)), text):
            # A changed number is no typo: the edit may be meant to take it out.
            is_comparable = len(other) < _COMPARED_CHARS and re.findall(r"\d+", other) == re.findall(r"\d+", words)
            if is_comparable and SequenceMatcher(None, words, other, autojunk=False).ratio() >= _MENDED:
                return turn, other
    return None


def project_of(statement: str, said_in: str) -> str:
    """A memory belongs to the project in which it was said, unless it is about the person."""
    return said_in and ("" if is_personal(statement) else said_in)


def move(connection: Connection, session: Row[Any], project: str) -> None:
    """Move a locked session, with its abandoned branch and its memories. The empty text stands for no project."""
    if project == session.project:
        return
    user_pk = session.user_pk
    pks = [each.pk for each in (session, *proxied.abandoned_branches(connection, user_pk, session.id))]
    for pk in pks:
        sessions.update(connection, pk, project=project)
    if not session.messages:
        return
    # Stored prompts hold what this session recalled where it was, and what its old neighbours recalled of it.
    invalidate(connection, user_pk, erasure.message_pks(connection, session.pk), summaries=False)
    held = [each for pk in pks for each in memories.every_value(connection, user_pk, session_pk=pk)]
    # One that a person has put into another project stays there.
    place(connection, user_pk, [each for each in held if (each.memory.project or "") == session.project], project)
    for request in hidden.requests(connection, user_pk):
        if request.session_pk == session.pk:  # Without its subject, it is read again where it now stands.
            hidden.put(connection, user_pk, request._replace(project=project, stored_subject={}))
        queue.enqueue_once(connection, "hide", Work(user_pk))


def place(connection: Connection, user_pk: int, values: Sequence[Stored], said_in: str, exactly: bool = False) -> None:
    """Put memories into the project that follows from where they were said, or `exactly` there, with corrections."""
    targets: dict[tuple[str, int | None], str] = {}
    for each in sorted(values, key=lambda each: each.pk):
        due = said_in if exactly else project_of(each.text, said_in)
        target = targets.setdefault((each.memory.key, each.message_pk), due)
        if target != (each.memory.project or ""):
            memories.change(connection, [each.pk], project=target, reviewed=False)
            revisions.delete(connection, [each.pk])
            invalidate(connection, user_pk, memory_pks=[each.pk])
            queue.enqueue_once(connection, "review", Work(user_pk))
    for (key, _), project in targets.items():
        spread(connection, user_pk, key, project)


def amend(connection: Connection, user_pk: int | None, asked: Amendment, ttls: Mapping[str, float]) -> list[str]:
    """Do what a reviewer asks, unless the memory has changed since they saw it. Returns the notes to sweep.

    The user must be locked exclusively.
    """
    seen, project = asked.seen, asked.seen.project or ""
    if user_pk is None or not (values := memories.timeline(connection, user_pk, seen.key, seen.agent_id, project)):
        raise NotFoundError("key: this memory has been deleted or moved", field="key")
    same = (each for each in values[::-1] if seen.value in (each.memory.value, masked_json(each.memory.value)))
    found = next((each for each in same if each.memory.model_copy(update={"value": seen.value}) == seen), None)
    if found is None or not (seen.status == "current" or asked.action in ("restore", "delete")):
        raise ConflictError("seen: this memory has changed since it was shown, so nothing was done", field="seen")
    if asked.action == "delete":
        return delete(connection, user_pk, values)
    if asked.action in ("confirm", "move") and seen.origin != "written":  # Either makes it the person's own word.
        memories.add(connection, user_pk, replace(found.entry(), origin="written", value=seen.value))
        spread(connection, user_pk, seen.key, project)
        memories_changed(connection, user_pk)
    if asked.action == "move" and asked.project != project:
        if not seen.source and memories.timeline(connection, user_pk, seen.key, seen.agent_id, asked.project):
            raise ConflictError("project: a memory there has the same key. Delete one of the two", field="project")
        moved = memories.timeline(connection, user_pk, seen.key, seen.agent_id, project)
        place(connection, user_pk, moved, asked.project, exactly=True)
    if asked.action in ("correct", "restore"):
        left = seen.expires_at and seen.status == "current" and (seen.expires_at - datetime.now(UTC)).total_seconds()
        given = {name: getattr(seen, name) for name in ("kind", "agent_id", "metadata")}
        given |= {"pinned": values[-1].memory.pinned, "ttl_seconds": max(left, 1) if left else None, "project": project}
        given |= asked.model_dump(include={"value", "kind", "pinned"}, exclude_unset=True)
        given["value"] = found.memory.value if given.get("value", seen.value) == seen.value else given["value"]
        write(connection, user_pk, seen.key, parse(MemoryWrite, given), ttls)
    return []
