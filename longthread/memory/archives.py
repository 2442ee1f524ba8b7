"""Export and import of an archive. A snapshot is imported as an archive of one session."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence

from sqlalchemy import Connection

from longthread.errors import refusal
from longthread.ingest.snapshots import SessionLoad, export_session, node_of
from longthread.ingest.writing import Step, long_write, portions
from longthread.jobs import queue
from longthread.jobs.queue import Work
from longthread.memory import corrections, profiles
from longthread.memory.hiding import shown
from longthread.memory.reading import profile_fields
from longthread.records.archives import Archive, ArchivedMemory, Restored
from longthread.records.base import to_json
from longthread.records.hidden import ArchivedRequest, Span, Words
from longthread.records.memories import Source, value_text
from longthread.store import hidden, history, memories, revisions, sessions, summaries, users
from longthread.store.database import Database
from longthread.store.fairness import paced
from longthread.store.hidden import Place, Request
from longthread.store.memories import Entry, Stored
from longthread.store.profiles import get_profile, set_profile


def export_user(connection: Connection, user_pk: int) -> Archive:
    snapshots, undistilled, by_pk = [], [], {each.pk: each for each in sessions.of_user(connection, user_pk)}
    for pk, session in by_pk.items():
        snapshots.append(export_session(connection, session))
        waiting = [*queue.waiting(connection, pk, "distil"), *queue.waiting(connection, pk, "hide")]
        unread = {seq for first, last in waiting for seq in range(first, last + 1)}
        positions = history.positions(connection, pk) if unread else {}
        undistilled += [Source(session_id=session.id, message_id=id_) for id_, at in positions.items() if at in unread]
    summary, profile = summaries.of_user(connection, user_pk), get_profile(connection, user_pk)
    return Archive(
        sessions=snapshots,
        memories=_archived(memories.every_value(connection, user_pk)),
        summary=summary.summary() if summary else None,
        profile_schema=json.loads(profile.json_schema) if profile and profile.json_schema else None,
        profile=json.loads(profile.value) if profile and profile.value else None,
        undistilled=undistilled,
        hidden=_archived_requests(connection, user_pk),
        deleted=[Span.model_validate(row, from_attributes=True) for row in revisions.deletions(connection, by_pk)],
    )


def import_user(
    database: Database, tenant: str, user_id: str, archive: Archive, session_id: str | None = None
) -> Restored:
    """An archive that is refused leaves nothing. One that breaks off is finished by importing it again.

    `session_id` renames the session of an archive that has only one.
    """
    if archive.profile_schema is not None:
        profiles.check_schema(archive.profile_schema)
    unread = defaultdict(set)
    for source in archive.undistilled:
        unread[source.session_id].add(source.message_id)
    many = len(archive.sessions) > 1  # A single session is searchable at once, like a live write.
    loads = [
        SessionLoad(each, session_id or each.session.id, unread[each.session.id], background=many)
        for each in archive.sessions
    ]
    if twice := [name for name, count in Counter(load.session_id for load in loads).items() if count > 1]:
        raise refusal("sessions", f"{twice[0]!r} is in the archive twice")
    with database.read() as connection:
        found = users.find_user(connection, tenant, user_id)
        message_ids = {load.session_id: set(load.check(connection, found)) for load in paced(loads)}
    for at, each in enumerate(archive.memories):
        if each.source and each.source.message_id not in message_ids.get(each.source.session_id, ()):
            raise refusal(f"memories[{at}].source", "names no message of this archive")

    with long_write(database, tenant, user_id, exclusive=True) as (step, user_pk):
        connection = step()
        known = len(sessions.of_user(connection, user_pk))
        untouched = not known and not memories.every_value(connection, user_pk, 1)
        added = sum(load.write(step, user_pk, corrections.move) for load in loads)
        remembered = _import_memories(step, user_pk, archive.memories)
        connection = step()
        _import_requests(connection, user_pk, archive.hidden)
        for span in archive.deleted:
            if pk := history.message_pk(connection, user_pk, span):
                revisions.note_deletion(connection, pk, span.start, span.end)
        for load in loads if archive.version == 1 and (added or remembered) else ():
            if (session := sessions.find_session(connection := step(), user_pk, load.session_id)) and session.last_seq:
                queue.enqueue(connection, [("reread", Work(user_pk, session.pk, 1, session.last_seq, background=True))])
        queue.make_due(connection, user_pk, "distil")
        untouched = untouched and sessions.count_messages(connection, user_pk) == added
        _import_overviews(connection, user_pk, archive, untouched, changed=bool(added or remembered))
        started = len(sessions.of_user(connection, user_pk)) - known
    return Restored(sessions=started, messages=added, memories=remembered)


def _import_memories(step: Step, user_pk: int, values: Sequence[ArchivedMemory]) -> int:
    """A value is added for as long as the archive has had it more often than the user has."""
    met: Counter[str] = Counter()
    added = 0
    for portion in portions(values, lambda each: len(to_json(each.value))):
        connection = step()
        timelines = (memories.every_value(connection, user_pk, key=key) for key in {each.key for each in portion})
        present = Counter(_identity(value) for timeline in timelines for value in _archived(timeline))
        before = added
        for each in portion:
            met[identity := _identity(each)] += 1
            message_pk = history.message_pk(connection, user_pk, each.source) if each.source else None
            erased_meanwhile = each.source and message_pk is None
            if met[identity] > present[identity] and not erased_meanwhile:
                fields = {name: value for name, value in each if name != "source"}
                gives = bool(each.source and (each.origin == "written" or profile_fields(value_text(each.value))))
                memories.add(connection, user_pk, Entry(**fields, message_pk=message_pk, in_profile=gives))
                added += 1
        if added > before:
            queue.enqueue_once(connection, "index_memories", Work(user_pk, background=True))
    return added


def _archived(values: Sequence[Stored]) -> list[ArchivedMemory]:
    rows = ({**vars(each.entry()), "source": each.memory.source} for each in values)
    return [ArchivedMemory(**{name: row[name] for name in ArchivedMemory.model_fields}) for row in rows]


def _identity(value: ArchivedMemory) -> str:
    """What may have been judged anew since an earlier import does not make a distilled value another one."""
    judged = {"status", "kind", "applies_when", "project"} if value.source else None
    return to_json(value.model_dump(mode="json", exclude=judged))


def _import_overviews(
    connection: Connection, user_pk: int, archive: Archive, untouched: bool, *, changed: bool
) -> None:
    """The archive's summary and profile hold only for a user who has nothing else."""
    work = Work(user_pk, background=True)
    if archive.profile_schema is not None:
        set_profile(connection, user_pk, json_schema=to_json(archive.profile_schema))
    if untouched and archive.profile is not None:
        set_profile(connection, user_pk, value=to_json(archive.profile), sources=[])
    elif changed:
        queue.enqueue_once(connection, "profile", work)
    if untouched and archive.summary and archive.summary.scope == "user" and archive.summary.method != "extractive":
        summaries.add(connection, user_pk, [node_of(archive.summary)])
    elif changed:
        queue.enqueue_once(connection, "summarise_user", work)


def _archived_requests(connection: Connection, user_pk: int) -> list[ArchivedRequest]:
    def span(words: Words) -> Span:
        return Span(**words.model_dump(exclude={"text"}))

    return [
        ArchivedRequest(
            id=request.id,
            asked_at=request.asked_at,
            request=span(hid.request) if hid.request else None,
            subject=request.subject() if request.stored_subject else None,
            project=request.project or None,
            passages=list(map(span, hid.passages)),
            memory_keys=sorted({each.key for each in hid.memories}),
        )
        for request in hidden.requests(connection, user_pk)
        for hid in [shown(connection, user_pk, request)]
    ]


def _import_requests(connection: Connection, user_pk: int, found: Sequence[ArchivedRequest]) -> None:
    def place(span: Span | None) -> Place | None:
        pk = span and history.message_pk(connection, user_pk, span)
        turn = history.text_by_pk(connection, pk) if pk else None
        return Place(turn.session_pk, turn.pk, span.start, span.end) if span and turn else None

    known = {each.id for each in hidden.requests(connection, user_pk)}
    for each in found:
        if each.id not in known:
            _, *own = place(each.request) or (None, None, 0, 0)
            subject = each.subject.model_dump() if each.subject else {}
            request = Request._make((each.id, each.asked_at, each.project or "", subject, *own, None, 0))
            hidden.put(connection, user_pk, request)
        hidden.add_places(connection, user_pk, each.id, dict.fromkeys(filter(None, map(place, each.passages)), ()))
        values = (one for key in each.memory_keys for one in memories.every_value(connection, user_pk, key=key))
        scope = (e for e in values if not each.project or e.memory.project in (None, each.project))
        hidden.add_memories(connection, each.id, [e.pk for e in scope if e.memory.valid_from <= each.asked_at])
    if found or known:
        queue.enqueue_once(connection, "hide", Work(user_pk))
