"""Erasure by subject: finds the messages, memories, titles and task states that name one, and erases them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from sqlalchemy import Connection

from longthread.errors import ConflictError, refusal
from longthread.ingest import erasing
from longthread.ingest.erasing import Sweeper
from longthread.ingest.invalidating import invalidate
from longthread.memory.subjects import Finder, Text, search, subject_of, texts_of
from longthread.records.base import storable
from longthread.records.hidden import ForgetRequest, Forgotten, ForgottenMessage
from longthread.records.state import LIST_FIELDS, StateVersion
from longthread.store import erasure, history, memories, sessions, users
from longthread.store.database import in_batches
from longthread.store.states import of_all_agents

_SHOWN_CHARS = 300


def erase_subject(sweeper: Sweeper, user_pk: int | None, request: ForgetRequest) -> Forgotten:
    about, database = storable(request.about), sweeper.database
    finder = Finder(subject_of(about), erasing=about)
    if not finder.subject.words:
        raise refusal("about", 'must name a subject, such as "my address" or a person')
    if user_pk is None:
        return Forgotten(dry_run=request.dry_run)

    with database.read() as connection:
        held = memories.every_value(connection, user_pk)
    for each in (each for each in held if finder.names(texts_of(each))):
        finder.details |= finder.gives(Text(each.searched))
    search(database, user_pk, [finder], with_reasoning=True)
    said = defaultdict(list)
    for place, found in sorted(finder.found.items(), key=lambda each: each[0]):
        said[place.message_pk].append(found.sentence.text)
    # A key goes with all its values, or an earlier one would hold again.
    timelines = {each.timeline for each in held if finder.names(texts_of(each))}
    doomed = [each for each in held if each.timeline in timelines or each.message_pk in said]

    with database.read() if request.dry_run else database.write() as connection:
        if not (request.dry_run or users.lock_user(connection, user_pk, exclusive=True)):
            return Forgotten(dry_run=False)
        messages = {
            pk: ForgottenMessage(
                session_id=session.id,
                message_id=turn.id,
                speaker=turn.speaker,
                created_at=turn.created_at,
                text=storable(" ".join(said[pk])[:_SHOWN_CHARS]),
            )
            for pk in sorted(said)  # Another request may have erased one since it was read.
            if (turn := history.text_by_pk(connection, pk))
            if (session := sessions.session_by_pk(connection, turn.session_pk))
        }
        cleared = list(_clear_sessions(connection, user_pk, finder, dry_run=request.dry_run))
        listed = [each.memory for each in doomed if not each.is_unsure]
        if request.at_most is not None and (size := len(messages) + len(listed) + len(cleared)) > request.at_most:
            raise ConflictError(f"at_most: {size:,} things name this subject now. Nothing was erased.", field="at_most")
        notes = [] if request.dry_run else erasing.remove_memories(connection, user_pk, doomed)
        for session_pk, seqs in erasure.seqs_by_session(connection, [] if request.dry_run else messages).items():
            for batch in in_batches(seqs):
                notes += erasing.remove_messages(connection, user_pk, session_pk, batch)
        if cleared and not request.dry_run:  # A stored prompt can hold a title or a state beside any message.
            invalidate(connection, user_pk, everything=True)
            notes.append(erasure.put_note(connection, erasure.PendingSweep(user_pk, points=[])))
    if notes:
        sweeper.sweep_now(notes)
    return Forgotten(
        dry_run=request.dry_run,
        messages=list(messages.values()),
        memories=listed,
        notices=[f"The subject also goes from {place}." for place in cleared],
    )


def _clear_sessions(connection: Connection, user_pk: int, finder: Finder, *, dry_run: bool) -> Iterator[str]:
    """Takes the subject out of titles and out of every version of the task states, and says which had it."""
    for session in sessions.of_user(connection, user_pk):
        if finder.names(texts_of(session.title or "")):
            if not dry_run:
                sessions.update(connection, session.pk, title=None)
            yield f"the title of the session {session.id!r}"
        versions = ((each, _without_subject(each, finder)) for each in of_all_agents(connection, session.pk))
        if changed := [new for old, new in versions if new != old]:
            if not dry_run:
                erasure.overwrite_states(connection, session.pk, changed)
            yield f"the task state of the session {session.id!r}"


def _without_subject(state: StateVersion, finder: Finder) -> StateVersion:
    def is_named(item: Any) -> bool:
        return finder.names(texts_of(item if isinstance(item, str) else item.text))

    change: dict[str, Any] = {name: None for name in ("goal", "next_action") if is_named(getattr(state, name) or "")}
    change |= {name: [each for each in getattr(state, name) if not is_named(each)] for name in LIST_FIELDS}
    return state.model_copy(update=change)
