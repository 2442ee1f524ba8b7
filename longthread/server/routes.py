"""Makes a route of each operation in the table. The few that differ from their method are written out."""

import inspect
from collections.abc import Callable
from functools import cache
from operator import attrgetter
from typing import Annotated, Any, get_args, get_origin

from fastapi import APIRouter, Body, Query, Request
from pydantic import WrapValidator, create_model

from longthread.client.methods import OPERATIONS
from longthread.client.operation import USER, Operation
from longthread.client.tools import TOOLS, definitions
from longthread.facade.longthread import Longthread
from longthread.records.base import Record, parse
from longthread.records.context import ToolCall, ToolResult
from longthread.records.memories import Profile
from longthread.records.messages import Status
from longthread.records.sessions import NewSession, Session, Summary
from longthread.server.grants import grant_of
from longthread.server.replies import Json, Library, PathId, TenantCore
from longthread.store.paging import check_page

router = APIRouter()

_SCHEMA = {"type": "object", "properties": {"name": {"type": "string"}, "languages": {"type": "array"}}}
_CHECKED_LATER = WrapValidator(lambda given, check: given if isinstance(given, dict) else check(given))
"""A body stays a dict until the endpoint's thread checks it, since the event loop would serve nobody meanwhile."""


class User(Record):
    id: str


@cache
def holder(key: str, held: Any, paged: bool = False) -> type[Record]:
    """Make the record of an answer that has its result under `key`."""
    item = get_args(held)[0] if get_origin(held) is list else str
    name = key.title() if item in (str, dict[str, Any]) else f"{item.__name__}{'Page' if paged else 'List'}"
    fields: dict[str, Any] = {key: held} | ({"next_cursor": str | None} if paged else {})
    return create_model(name, __base__=Record, **fields)


def _route(method: str, answer: Any, status: int = 200) -> Callable[[Callable[..., Json]], object]:
    operation = OPERATIONS[method]
    return router.api_route(
        operation.path,
        methods=[operation.verb],
        name=operation.route.name,
        description=inspect.cleandoc(operation.__doc__ or "").partition("\n\n")[0],
        tags=[method.rpartition(".")[0] or "history"],
        response_model=answer,
        status_code=status,
    )


def _parameters(operation: Operation[..., Any]) -> list[inspect.Parameter]:
    """FastAPI reads from these what to take from the path, the query and the body."""
    declared, own = operation.route, operation.signature.parameters
    wanted: dict[str, Any] = {"memory": Library, "request": Request}
    wanted |= {name: int if own[name].annotation is int else PathId for name in operation.in_path}
    query = [each.replace(kind=each.KEYWORD_ONLY) for each in own.values() if each.name not in wanted]
    if declared.body:
        body = Body(examples=[declared.example] if declared.example else None)
        wanted["body"], query = Annotated[declared.body, _CHECKED_LATER, body], []
    return [*(inspect.Parameter(n, inspect.Parameter.KEYWORD_ONLY, annotation=a) for n, a in wanted.items()), *query]


def _forward(method: str, operation: Operation[..., Any]) -> None:
    declared, find, key = operation.route, attrgetter(method), operation.route.key

    def endpoint(memory: Longthread, request: Request, body: Any = None, **arguments: Any) -> Json:
        if declared.whole:
            arguments[declared.whole] = body
        elif declared.body:
            checked = parse(declared.body, body)
            arguments |= {name: getattr(checked, name) for name in checked.model_fields_set}
        grant_of(request.scope).authorise(arguments["user_id"], operation.access, arguments.get("also_from", ()))
        result = find(memory)(**arguments)
        if operation.is_paged:
            return Json({key: result.items, "next_cursor": result.next_cursor})
        return Json({key: result} if key else result)

    vars(endpoint)["__signature__"] = inspect.Signature(_parameters(operation))
    held = operation.result.model_fields["items"].annotation if operation.is_paged else operation.result
    _route(method, holder(key, held, operation.is_paged) if key else held)(endpoint)


@_route("sessions.create", Session)
def create_session(memory: Library, user_id: PathId, body: NewSession | None = None) -> Json:
    given = dict(body or NewSession())
    return Json(memory.sessions.create(user_id, given.pop("id"), **given))


@_route("summaries.regenerate", Status, 202)
def regenerate_summaries(memory: Library, user_id: PathId, session_id: PathId) -> Json:
    memory.summaries.regenerate(user_id, session_id)
    return Json(memory.status(user_id), 202)


@_route("summaries.of_user", holder("summaries", list[Summary], False))
def list_user_summaries(memory: Library, user_id: PathId) -> Json:
    summary = memory.summaries.of_user(user_id)
    return Json({"summaries": [summary] if summary else []})


@_route("memories.set_profile_schema", Profile)
def set_profile_schema(
    memory: Library, user_id: PathId, body: Annotated[dict[str, Any], Body(examples=[_SCHEMA])]
) -> Json:
    return Json(memory.memories.set_profile_schema(user_id, body))


@router.delete(f"{USER}/profile/schema", response_model=Profile, tags=["memories"])
def reset_profile_schema(memory: Library, user_id: PathId) -> Json:
    """Give the profile its default shape."""
    return Json(memory.memories.set_profile_schema(user_id, None))


@router.get("/v1/tools", response_model=holder("tools", list[dict[str, Any]]), tags=["history"])
def list_tools(names: Annotated[list[str] | None, Query()] = None) -> Json:
    """Describe these tools, or the default ones, as the `tools` of an OpenAI chat request."""
    return Json({"tools": definitions(names)})


@_route("call_tool", ToolResult)
def call_tool(memory: Library, request: Request, user_id: PathId, body: ToolCall) -> Json:
    access = TOOLS[body.name].access if body.name in TOOLS else "read"
    grant_of(request.scope).authorise(user_id, access, body.also_from)
    return Json(memory.call_tool(user_id, **dict(body)))


@_route("users", holder("users", list[User], True))
def list_users(
    memory: Library, core: TenantCore, request: Request, limit: int = 100, cursor: str | None = None
) -> Json:
    if (only := grant_of(request.scope).user_id) is None:
        page = memory.users(limit=limit, cursor=cursor)
        return Json({"users": [User(id=each) for each in page.items], "next_cursor": page.next_cursor})
    check_page(limit, cursor)
    with core.read_user(only) as (_, user_pk):
        return Json({"users": [] if user_pk is None else [User(id=only)], "next_cursor": None})


for _method, _operation in OPERATIONS.items():
    if _operation.route.name not in {getattr(each, "name", None) for each in router.routes}:
        _forward(_method, _operation)
