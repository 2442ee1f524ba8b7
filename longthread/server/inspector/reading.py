"""The page's routes for transcripts, the review of memories, and tasks. They may change with it."""

from bisect import bisect_left, bisect_right
from typing import Annotated

from fastapi import APIRouter, Query, Request

from longthread.client.operation import SESSION, USER
from longthread.errors import NotFoundError
from longthread.language.matching import unescaped
from longthread.language.secrets import secret_spans
from longthread.memory.corrections import amend
from longthread.records.base import ProjectName, Record
from longthread.records.inspection import LINE_CHARS, Amendment, Line, LineRange, Task, Transcript
from longthread.records.memories import Memory
from longthread.records.messages import StoredMessage, text_of
from longthread.records.metadata import of_body
from longthread.retrieval.view import View, masked_memory
from longthread.server.grants import grant_of
from longthread.server.replies import Json, PathId, TenantCore
from longthread.server.routes import holder
from longthread.store import hidden, history, inspection, memories

router = APIRouter(tags=["inspector"])

_MOST_LISTED, _CALL_CHARS = 200, 300


class Allowed(Record):
    user_id: str | None
    """The only user that the key may touch, if it is narrowed."""
    read_only: bool


@router.get("/v1/grant", response_model=Allowed)
async def get_grant(request: Request) -> Json:
    """Show what the key of this request allows."""
    grant = grant_of(request.scope)
    return Json(Allowed(user_id=grant.user_id, read_only=grant.read_only))


@router.get(f"{SESSION}/transcript", response_model=Transcript)
def get_transcript(core: TenantCore, user_id: PathId, session_id: PathId, at: Annotated[LineRange, Query()]) -> Json:
    """Read the text of the messages around, before or after one message."""
    with core.view(user_id) as view:
        session = core.require_session(connection := view.connection, user_id, session_id)
        places = history.positions(connection, session.pk)
        seqs = sorted(places.values())
        if at.around is not None and at.around not in places:
            raise NotFoundError(f"around: this session has no message {at.around!r}", field="around")
        if at.around is not None:
            end = max(seqs.index(places[at.around]) - at.limit // 2, 0) + at.limit
        else:
            end = bisect_left(seqs, at.before) if at.after is None else bisect_right(seqs, at.after) + at.limit
        shown = seqs[(start := max(end - at.limit, 0)) : end]
        turns = history.texts_between(connection, session.pk, shown[0], shown[-1]) if shown else []
        lines = [_line(view, turn, at.offset if turn.id == at.around else 0) for turn in turns]
    return Json(Transcript(lines=lines, earlier=start, later=max(len(seqs) - end, 0)))


def _line(view: View, turn: StoredMessage, offset: int) -> Line:
    connection, text = view.connection, turn.text
    offset = min(offset, len(text)) if len(text) > LINE_CHARS else 0
    plain = ("seq", "id", "role", "speaker", "created_at", "time_inferred", "machine_written")
    calls = text_of({key: turn.body.get(key) for key in ("tool_calls", "function_call")})
    call = history.call_before(connection, turn.session_pk, turn.seq) if turn.role in ("tool", "function") else None
    start = max(offset - LINE_CHARS, 0)  # A secret may lie across the edge of the part that is shown.
    secrets = secret_spans(text[start : offset + 2 * LINE_CHARS], credentials=not turn.from_user)
    return Line(
        **{name: getattr(turn, name) for name in plain},
        text=text[offset : offset + LINE_CHARS],
        metadata=of_body(turn.body)[0],
        offset=offset,
        length=len(text),
        calls_from=len(text) - len(calls) if calls else None,
        answers=call and unescaped(call[: 6 * _CALL_CHARS])[:_CALL_CHARS],
        hidden=[(begin, end) for _, begin, end in hidden.hiders(connection, turn.pk)],
        secrets=[(start + begin, start + end) for begin, end in secrets if view.mask_secrets],
    )


@router.get(f"{USER}/past", response_model=holder("memories", list[Memory]))
def list_values(core: TenantCore, user_id: PathId, agent_id: str | None = None, project: str | None = None) -> Json:
    """List every value that a memory has or had, in the order stored, except those that are hidden."""
    with core.view(user_id) as view:
        stored = (each.memory for each in memories.every_value(view.connection, view.user_pk))
    seen = (each for each in stored if each.agent_id in (None, agent_id) and each.status != "hidden")
    values = [each for each in seen if project is None or each.project in (None, project)]
    return Json({"memories": list(map(masked_memory, values)) if view.mask_secrets else values})


@router.post(f"{USER}/amendments", response_model=holder("amended", bool))
def amend_memory(core: TenantCore, user_id: PathId, body: Amendment) -> Json:
    """Confirm, correct, move, bring back or delete a memory, provided that it is still as it was seen."""
    with core.write() as connection:
        user_pk = core.find_user(connection, user_id, exclusive=True)
        notes = amend(connection, user_pk, body, core.settings.memory_ttl_seconds)
    if notes:
        core.sweeper.sweep_now(notes)
    return Json({"amended": True})


@router.get(f"{USER}/tasks", response_model=holder("tasks", list[Task]))
def list_tasks(core: TenantCore, user_id: PathId, project: ProjectName | None = None) -> Json:
    """List the 200 most recently changed task states."""
    with core.view(user_id) as view:
        found = inspection.latest_tasks(view.connection, view.user_pk, project, _MOST_LISTED)
        return Json({"tasks": [each.model_copy(update={"goal": view.scrubbed(each.goal)}) for each in found]})


@router.get(f"{USER}/agents", response_model=holder("agents", list[str]))
def list_agents(core: TenantCore, user_id: PathId) -> Json:
    """List the agents that have a private memory."""
    with core.read_user(user_id) as (connection, user_pk):
        return Json({"agents": inspection.agent_ids(connection, user_pk, _MOST_LISTED)})
