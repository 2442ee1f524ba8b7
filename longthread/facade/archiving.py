"""Export and import of a user's whole memory, and of the snapshots of single sessions that it is made of."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC
from functools import partial
from typing import Any

from sqlalchemy import Connection, Row

from longthread.errors import ConflictError, InvalidInputError, NotFoundError
from longthread.facade.core import Core
from longthread.ingest import profiles
from longthread.language.tokens import token_counter
from longthread.records.archives import Archive, ArchivedMemory, Restored
from longthread.records.base import check_id, storable, to_json
from longthread.records.memories import Source
from longthread.records.sessions import MAX_TITLE_CHARS, Snapshot
from longthread.records.state import StateVersion
from longthread.records.state_changes import check_size, fields_of
from longthread.records.summaries import Summary
from longthread.store import archives, history, jobs, memories, proxied, sessions, states, summaries, users
from longthread.store.history import Draft
from longthread.store.jobs import Work
from longthread.store.memories import Entry
from longthread.store.summaries import Node

_REMEDY = "Delete that session, or load this under a new id or as another user. Nothing was stored."


def export_user(core: Core, user_id: str) -> Archive:
    with core.database.snapshot() as connection:
        user_pk = core.find_user(connection, user_id)
        if user_pk is None:
            raise NotFoundError(f"user_id: nothing is stored for {user_id!r}", field="user_id")
        exported = [export_session(connection, pk) for pk in archives.session_pks(connection, user_pk)]
        summary, profile = summaries.of_user(connection, user_pk), memories.get_profile(connection, user_pk)
        return Archive(
            sessions=[snapshot for snapshot, _ in exported],
            memories=archives.all_memories(connection, user_pk),
            summary=summary.summary() if summary else None,
            profile_schema=json.loads(profile.json_schema) if profile and profile.json_schema else None,
            profile=json.loads(profile.value) if profile and profile.value and profile.method == "llm" else None,
            undistilled=[source for _, sources in exported for source in sources],
        )


def export_session(connection: Connection, session_pk: int) -> tuple[Snapshot, list[Source]]:
    session = sessions.session_by_pk(connection, session_pk)
    assert session is not None
    turns = history.turns_between(connection, session.pk, 1, session.last_seq)
    snapshot = Snapshot(
        session=sessions.session_record(session),
        messages=[turn.message() for turn in turns],
        summaries=[node.summary() for node in summaries.of_session(connection, session.pk)],
        states=states.of_all_agents(connection, session.pk),
        proxy=proxied.export_facts(connection, session),
    )
    unread = {seq for first, last in jobs.waiting(connection, session.pk, "distil") for seq in range(first, last + 1)}
    return snapshot, [Source(session_id=session.id, message_id=turn.id) for turn in turns if turn.seq in unread]


def import_user(core: Core, user_id: str, archive: Archive) -> Restored:
    if archive.profile_schema is not None:
        profiles.check_schema(archive.profile_schema)
    drafts = [history.draft(snapshot.messages) for snapshot in archive.sessions]
    unread = defaultdict(set)
    for source in archive.undistilled:
        unread[source.session_id].add(source.message_id)
    with core.write() as connection:
        user_pk = sessions.ensure_user(connection, core.tenant, check_id(user_id, "user_id"))
        if not users.hold(connection, user_pk, alone=True):
            raise ConflictError("user_id: this user was deleted during the import. Import again.", field="user_id")
        known = len(archives.session_pks(connection, user_pk))
        untouched = not known and not archives.all_memories(connection, user_pk)
        added, message_pks = 0, {}
        for snapshot, drafted in zip(archive.sessions, drafts, strict=True):
            session = sessions.ensure_session(connection, user_pk, snapshot.session.id)
            added += load_session(connection, session, snapshot, drafted, unread[session.id], in_archive=True)
            message_pks[session.id] = archives.message_pks(connection, session.pk)
        remembered = _import_memories(connection, user_pk, archive.memories, message_pks)
        _import_overviews(connection, user_pk, archive, untouched, changed=bool(added or remembered))
        started = len(archives.session_pks(connection, user_pk)) - known
    return Restored(sessions=started, messages=added, memories=remembered)


def load_session(
    connection: Connection,
    session: Row[Any],
    snapshot: Snapshot,
    drafts: Sequence[Draft],
    unread: Collection[str],
    *,
    in_archive: bool,
) -> int:
    """Add what a locked session lacks of a snapshot, and count the new messages. Those in `unread` get distilled."""
    field = "sessions" if in_archive else "session_id"
    stored = history.positions(connection, session.pk)
    if any(had != new.id for had, new in zip(stored, drafts, strict=False)):
        raise ConflictError(f"{field}: {session.id!r} holds another conversation. {_REMEDY}", field=field)
    fresh = history.unseen(connection, session.pk, drafts)
    if len(drafts) < len(stored):
        return 0
    facts, is_news = snapshot.session, bool(fresh or not stored)
    if in_archive and is_news:
        archives.set_created(connection, session.pk, facts.created_at.replace(tzinfo=facts.created_at.tzinfo or UTC))
    # Importing an archive again must not close or rename the sessions that have been in use since.
    if is_news or not in_archive:
        sessions.set_closed(connection, session.pk, facts.closed_at)
        if facts.title is not None:
            sessions.set_title(connection, session.pk, facts.title[:MAX_TITLE_CHARS])
    _import_states(connection, session, snapshot.states, field)
    if fresh:
        _import_messages(connection, session, snapshot, fresh, unread, background=in_archive)
    proxied.load_facts(connection, session, snapshot)
    return len(fresh)


def _import_messages(
    connection: Connection,
    session: Row[Any],
    snapshot: Snapshot,
    fresh: Sequence[Draft],
    unread: Collection[str],
    *,
    background: bool,
) -> None:
    sizes = history.append(connection, session, fresh)
    to_distil = [size for size, draft in zip(sizes, fresh, strict=True) if draft.id in unread]
    portions = partial(jobs.portions, session.user_pk, session.pk, background=background)
    jobs.enqueue(connection, [("index", work) for work in portions(sizes)])
    jobs.enqueue(connection, [("distil", work) for run in _runs(to_distil) for work in portions(run)])
    _import_summaries(connection, session, snapshot, Work(session.user_pk, session.pk, background=background))


def _import_states(connection: Connection, session: Row[Any], versions: Sequence[StateVersion], field: str) -> None:
    """Each owner's versions must continue those stored, so that no state is mixed with another or silently lost."""
    stored = {(each.agent_id, each.version): fields_of(each) for each in states.of_all_agents(connection, session.pk)}
    for state in sorted(versions, key=lambda each: each.version):
        check_size(fields := fields_of(state))
        if state.version != 1 and (state.agent_id, state.version - 1) not in stored:
            raise InvalidInputError("states: each agent's versions must count up from 1", field="states")
        if stored.setdefault((state.agent_id, state.version), fields) != fields:
            raise ConflictError(f"{field}: {session.id!r} holds another task state. {_REMEDY}", field=field)
        states.add(connection, session.pk, state)


def _runs(sizes: Sequence[tuple[int, int]]) -> list[list[tuple[int, int]]]:
    """Groups of neighbouring messages."""
    runs = defaultdict(list)
    for at, size in enumerate(sizes):
        runs[size[0] - at].append(size)
    return list(runs.values())


def _import_summaries(connection: Connection, session: Row[Any], snapshot: Snapshot, work: Work) -> None:
    seqs = history.positions(connection, session.pk)
    nodes = {}
    for summary in (each for each in snapshot.summaries if each.scope != "user"):
        first, last = (seqs.get(summary.sources[at]) for at in (0, -1))
        if first is None or last is None or first > last:
            raise InvalidInputError(f"summaries: one of {session.id!r} names no run of its messages", field="summaries")
        nodes[summary.scope, summary.level, first] = _node(summary, first, last, session.pk)
    if nodes:
        summaries.forget(connection, session.user_pk, session.pk)
        summaries.add(connection, session.user_pk, list(nodes.values()))
        if all(scope != "session" for scope, _, _ in nodes):  # exported between a deletion and its mending
            jobs.enqueue(connection, [("resummarise", work)])
    jobs.enqueue_once(connection, "wrap_up" if snapshot.session.closed_at else "summarise", work)


def _node(summary: Summary, first_seq: int, last_seq: int, session_pk: int | None) -> Node:
    text = storable(summary.text)
    fields: dict[str, Any] = dict(summary) | {"text": text, "tokens": token_counter().count(text)}
    return Node(**fields, first_seq=first_seq, last_seq=last_seq, session_pk=session_pk)


def _import_memories(
    connection: Connection, user_pk: int, values: Sequence[ArchivedMemory], pks: Mapping[str, Mapping[str, int]]
) -> int:
    present = Counter(to_json(each) for each in archives.all_memories(connection, user_pk))
    added = 0
    for at, each in enumerate(values):
        present[identity := to_json(each)] -= 1
        if present[identity] >= 0:
            continue
        message_pk = pks.get(each.source.session_id, {}).get(each.source.message_id) if each.source else None
        if each.source and message_pk is None:
            field = f"memories[{at}].source"
            raise InvalidInputError(f"{field}: names no message of this archive", field=field)
        fields = {name: value for name, value in each if name != "source"}
        memories.add(connection, user_pk, Entry(**fields, message_pk=message_pk))
        added += 1
    if added:
        jobs.enqueue_once(connection, "index_memories", Work(user_pk, background=True))
    return added


def _import_overviews(
    connection: Connection, user_pk: int, archive: Archive, untouched: bool, *, changed: bool
) -> None:
    """The archive's summary and profile hold only for a user who has nothing else."""
    work = Work(user_pk, background=True)
    if archive.profile_schema is not None:
        memories.set_profile(connection, user_pk, json_schema=to_json(archive.profile_schema))
    if untouched and archive.profile is not None:
        memories.set_profile(connection, user_pk, value=to_json(archive.profile), method="llm")
    elif changed:
        jobs.enqueue_once(connection, "profile", work)
    if untouched and archive.summary is not None and archive.summary.scope == "user":
        summaries.add(connection, user_pk, [_node(archive.summary, 0, 0, None)])
    elif changed:
        jobs.enqueue_once(connection, "summarise_user", work)
