"""Routes that only the page reads. They may change with it."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Query, Request
from sqlalchemy import Connection

from longthread.client.operation import SESSION, USER
from longthread.errors import InvalidInputError, NotFoundError
from longthread.language.matching import unescaped
from longthread.records.base import Record, check_id, storable
from longthread.records.inspection import (
    LINE_CHARS,
    Browse,
    Ended,
    Entity,
    FoundPassage,
    Line,
    LineRange,
    Neighbourhood,
    Past,
    PastView,
    Preview,
    Previews,
    SessionIds,
    Task,
    Titles,
    Transcript,
)
from longthread.records.memories import Memory, value_text
from longthread.records.messages import StoredMessage, text_of
from longthread.records.metadata import of_body
from longthread.retrieval.search import passages
from longthread.retrieval.view import View, masked_memory
from longthread.server.grants import grant_of
from longthread.server.inspector import names
from longthread.server.inspector.findings import are_memories, excerpts, readable, standing_of
from longthread.server.replies import Json, PathId, TenantCore
from longthread.server.routes import holder
from longthread.store import graph, history, inspection, memories
from longthread.store.memories import Stored
from longthread.store.sessions import session_record

router = APIRouter(tags=["inspector"])

_PREVIEWS = 50
_MOST_LISTED = 200
_MOST_NEIGHBOURS = 16
_SAMPLED_MENTIONS = 200
_QUOTED_MENTIONS = 30
_CALL_CHARS = _PREVIEW_CHARS = 300
_GENERATED_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-|[0-9a-f]{12}|(?=[a-zA-Z]*\d)[0-9a-zA-Z]{20}")
_NAME_CHARS = 60
_NEVER = datetime.max.replace(tzinfo=UTC)


class Allowed(Record):
    user_id: str | None
    """The only user that the key may touch, if it is narrowed."""
    read_only: bool


@router.get("/v1/grant", response_model=Allowed)
async def get_grant(request: Request) -> Json:
    """Show what the key of this request allows."""
    grant = grant_of(request.scope)
    return Json(Allowed(user_id=grant.user_id, read_only=grant.read_only))


@router.get(f"{USER}/previews", response_model=Previews)
def list_previews(core: TenantCore, user_id: PathId, browse: Annotated[Browse, Query()]) -> Json:
    """List 50 sessions with the start of their summaries, the most recently active first."""
    previews = []
    with core.view(user_id) as view:
        wanted = storable(browse.containing), browse.project, browse.offset, _PREVIEWS
        rows, total = inspection.previews(view.connection, view.user_pk, *wanted)
        for row in rows:
            texts = {
                "summary": view.masked(row.summary or "", credentials=True),
                "opening": _opening(view, row.opening),
            }
            starts = {name: text[:_PREVIEW_CHARS] or None for name, text in texts.items()}
            previews.append(Preview(**dict(view.titled(session_record(row))), **starts))
    return Json(Previews(sessions=previews, total=total))


@router.get(f"{SESSION}/transcript", response_model=Transcript)
def get_transcript(
    core: TenantCore, user_id: PathId, session_id: PathId, wanted: Annotated[LineRange, Query()]
) -> Json:
    """Read the text of the messages around, before or after one message."""
    if sum(anchor is not None for anchor in (wanted.around, wanted.before, wanted.after)) > 1:
        raise InvalidInputError("around: give only one of around, before and after", field="around")
    with core.read_session(user_id, session_id) as (connection, session):
        if not (seqs := _seqs(connection, session.pk, session.last_seq, wanted)):
            return Json(Transcript(lines=[], earlier=0, later=0))
        turns = history.texts_between(connection, session.pk, seqs[0], seqs[-1])
        earlier, later = inspection.count_outside(connection, session.pk, seqs[0], seqs[-1])
        lines = [_line(connection, turn, wanted.offset if turn.id == wanted.around else 0) for turn in turns]
    return Json(Transcript(lines=lines, earlier=earlier, later=later))


@router.post(f"{USER}/titles", response_model=Titles)
def get_titles(core: TenantCore, user_id: PathId, body: SessionIds) -> Json:
    """Say what to call these sessions."""
    titles = {}
    with core.view(user_id) as view:
        for row in inspection.titles(view.connection, view.user_pk, body.ids):
            words = " ".join(_opening(view, row.opening).split()) if _GENERATED_ID.search(row.id) else ""
            words = f"{words[:_NAME_CHARS]}…" if len(words) > _NAME_CHARS else words
            titles[row.id] = view.scrubbed(row.title or "") or words or None
    return Json(Titles(titles=list(map(titles.get, body.ids))))


@router.get(f"{USER}/entities", response_model=holder("entities", list[Entity]))
def list_entities(core: TenantCore, user_id: PathId, containing: Annotated[str, Query(max_length=1000)] = "") -> Json:
    """List the 200 most mentioned names."""
    with core.view(user_id) as view:
        found = inspection.commonest_entities(
            view.connection, view.user_pk, _key(storable(containing)), 3 * _MOST_LISTED
        )
        return Json({"entities": names.labelled(view, names.distinct(found)[:_MOST_LISTED])})


@router.get(f"{USER}/entities/{{name}}", response_model=Neighbourhood)
def get_neighbourhood(core: TenantCore, user_id: PathId, name: PathId) -> Json:
    """List the names that are mentioned together with this one, and its latest mentions."""
    entity = _key(check_id(name, "name"))
    with core.view(user_id) as view:
        connection, user_pk = view.connection, view.user_pk or 0
        pks = inspection.latest_mentions(connection, user_pk, entity, _SAMPLED_MENTIONS)
        if not names.labelled(view, [Entity(name=entity, mentions=0)]):
            raise NotFoundError(f"name: this user's history does not mention {name!r}", field="name")
        beside = inspection.entities_beside(connection, entity, pks, 4 * _MOST_NEIGHBOURS)
        longer = [each.name for each in beside if names.is_part(entity, each.name)]
        called = dict.fromkeys([*longer, *(other for _, other in graph.other_names(connection, user_pk, [entity]))])
        others = [e for e in names.distinct(beside) if e.name not in called and not names.is_part(e.name, entity)]
        own, *aliases = [
            Entity(name=key, mentions=inspection.count_mentions(connection, user_pk, key))
            for key in [entity, *called][: 1 + _MOST_NEIGHBOURS]
        ]
        (own,) = names.labelled(view, [own])
        quoted = view.reader.chunks(pks[:_QUOTED_MENTIONS])
        latest = passages(view, [[chunk] for chunk in quoted], dict.fromkeys(pks, 0.0))
        shown = excerpts(list(map(readable, latest)), own.label)
        found = Neighbourhood(
            **dict(own),
            aliases=names.labelled(view, aliases),
            neighbours=names.labelled(view, others[:_MOST_NEIGHBOURS]),
            sampled=len(pks),
            latest=[FoundPassage(passage=each, excerpt=excerpt) for each, excerpt in zip(latest, shown, strict=True)],
        )
    return Json(found)


@router.get(f"{USER}/past", response_model=Past)
def list_past(core: TenantCore, user_id: PathId, view: Annotated[PastView, Query()]) -> Json:
    """List the 200 memories that were last replaced, retired or have expired."""
    with core.read_user(user_id) as (connection, user_pk):
        values = memories.every_value(connection, user_pk) if user_pk else []
    if core.settings.mask_secrets:
        values = [replace(each, memory=masked_memory(each.memory)) for each in values]
    found = [
        each
        for each in _ended(values)
        if (memory := each.memory).agent_id in (None, view.agent_id)
        and (view.project is None or memory.project in (None, view.project))
        and view.containing.casefold() in f"{memory.key}\n{value_text(memory.value)}\n{memory.kind}".casefold()
    ]
    return Json(Past(ended=found[:_MOST_LISTED], total=len(found)))


@router.get(f"{USER}/tasks", response_model=holder("tasks", list[Task]))
def list_tasks(core: TenantCore, user_id: PathId) -> Json:
    """List the 200 most recently changed task states."""
    with core.view(user_id) as view:
        found = inspection.latest_tasks(view.connection, view.user_pk, _MOST_LISTED)
        return Json(
            {"tasks": [each.model_copy(update={"goal": each.goal and view.scrubbed(each.goal)}) for each in found]}
        )


@router.get(f"{USER}/agents", response_model=holder("agents", list[str]))
def list_agents(core: TenantCore, user_id: PathId) -> Json:
    """List the agents that have a private memory or state."""
    with core.read_user(user_id) as (connection, user_pk):
        return Json({"agents": inspection.agent_ids(connection, user_pk, _MOST_LISTED)})


def _ended(values: Sequence[Stored]) -> list[Ended]:
    """The last to end comes first. A value that its key has had twice, as after a pin, counts by its second time."""
    timelines: dict[tuple[str | None, ...], list[Stored]] = {}
    for each in sorted(values, key=lambda each: (each.memory.valid_from, each.pk)):
        timelines.setdefault(each.timeline, []).append(each)

    def retirer(memory: Memory) -> Memory | None:
        places = ((memory.retired_by or "", None, project) for project in (memory.project, None))
        return next((timelines[place][0].memory for place in places if place in timelines), None)

    def found() -> Iterator[Ended]:
        for timeline in map(are_memories, timelines.values()):
            for at in {value_text(each.memory.value): at for at, each in enumerate(timeline)}.values():
                memory, standing = timeline[at].memory, standing_of(timeline[at])
                if standing not in ("current", "forgotten"):
                    later = timeline[at + 1].memory if at + 1 < len(timeline) else None
                    by = retirer(memory) if standing == "retired" else later
                    yield Ended(memory=memory, standing=standing, by=by)

    return sorted(found(), key=lambda each: each.memory.valid_to or each.memory.expires_at or _NEVER, reverse=True)


def _key(name: str) -> str:
    """Put a typed name into the form that the graph stores."""
    return unicodedata.normalize("NFKC", name.casefold()).strip()


def _seqs(connection: Connection, session_pk: int, last_seq: int, wanted: LineRange) -> list[int]:
    if wanted.after is not None:
        return inspection.seqs_after(connection, session_pk, wanted.after, wanted.limit)
    if wanted.around is None:
        before = last_seq + 1 if wanted.before is None else wanted.before
        return inspection.seqs_before(connection, session_pk, before, wanted.limit)
    if (turn := history.find_turn(connection, session_pk, wanted.around)) is None:
        raise NotFoundError(f"around: this session has no message {wanted.around!r}", field="around")
    middle = turn.seq
    earlier = inspection.seqs_before(connection, session_pk, middle, wanted.limit // 2)
    return earlier + inspection.seqs_after(connection, session_pk, middle - 1, wanted.limit - len(earlier))


def _line(connection: Connection, turn: StoredMessage, offset: int) -> Line:
    text = turn.text
    offset = min(offset, len(text)) if len(text) > LINE_CHARS else 0
    plain = ("seq", "id", "role", "speaker", "created_at", "time_inferred", "machine_written")
    calls = text_of({key: turn.body.get(key) for key in ("tool_calls", "function_call")})
    call = history.call_before(connection, turn.session_pk, turn.seq) if turn.role in ("tool", "function") else None
    return Line(
        **{name: getattr(turn, name) for name in plain},
        text=text[offset : offset + LINE_CHARS],
        metadata=of_body(turn.body)[0],
        offset=offset,
        length=len(text),
        calls_from=len(text) - len(calls) if calls else None,
        answers=call and unescaped(call[: 6 * _CALL_CHARS])[:_CALL_CHARS],
    )


def _opening(view: View, chunk_pk: int | None) -> str:
    return "".join(chunk.text for chunk in view.reader.chunks([chunk_pk] if chunk_pk else []))
