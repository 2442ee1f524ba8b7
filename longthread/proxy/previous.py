"""What a Responses request refers to by id: the history up to an earlier response, and single items of one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain, islice

from sqlalchemy import Connection

from longthread.chat import queries
from longthread.chat.prompt.exchanges import answered, paired
from longthread.chat.resent import Masking
from longthread.core import Core
from longthread.errors import InvalidInputError
from longthread.proxy.protocols.base import Adapter
from longthread.proxy.protocols.responses import Responses
from longthread.records.base import storable, to_json
from longthread.records.messages import StoredMessage
from longthread.records.native import RESPONSES, Body, kept
from longthread.records.response_items import kind_of, to_items
from longthread.store import history

_LOOK_BACK = 2000  # more than any prompt holds whole; the turn reads the rest from the session
_REFERABLE_REPLIES = 500


class UnknownResponseError(InvalidInputError):
    """It never came through this server for this user, or it was erased."""

    def __init__(self, given: str) -> None:
        cause = f"{storable(given[:100])!r} is no response that is stored for this user. Send the history as `input`."
        super().__init__(f"previous_response_id: {cause}", field="previous_response_id")


def fill_in(core: Core, user_id: str, request: Adapter) -> str | None:
    """Give the request what it refers to. Returns the session that it continues, if it names a response."""
    if not isinstance(request, Responses):
        return None
    previous = request.body.get("previous_response_id")
    with core.access(user_id) if previous else core.view(user_id) as view:
        connection, user_pk = view.connection, view.user_pk
        if user_pk is not None and any(kind_of(item) == "item_reference" for item in request.items):
            request.items = _with_referred(connection, user_pk, request.items)
        if not previous:
            return None
        found = None if user_pk is None else queries.with_response_id(connection, user_pk, storable(previous))
        if user_pk is None or found is None:
            raise UnknownResponseError(previous)
        turns = list(islice(_leading_to(connection, user_pk, found, previous), _LOOK_BACK))
        request.earlier = _as_history(list(_masked(connection, user_pk, reversed(turns))))
    return str(found.home)


def _masked(connection: Connection, user_pk: int, turns: Iterable[StoredMessage]) -> Iterator[StoredMessage]:
    masking = cache(partial(Masking, connection, user_pk))
    return (replace(turn, body=masking(turn.session_pk).body(turn.body, [turn])) for turn in turns)


def _leading_to(
    connection: Connection, user_pk: int, place: queries.Place, response_id: str
) -> Iterator[StoredMessage]:
    """Yield the newest first. A branch that was left is followed back to where it parted from its session."""
    branch: list[StoredMessage] = []
    while place.abandoned_from and len(branch) < _LOOK_BACK:
        branch += history.turns_between(connection, place.session_pk, place.seq, place.seq)
        if place.follows is None:
            return iter(branch)
        if (before := queries.in_any_branch(connection, user_pk, place.abandoned_from, place.follows)) is None:
            raise UnknownResponseError(response_id)
        place = before
    return chain(branch, history.turns_backwards(connection, place.session_pk, place.seq))


def _as_history(turns: list[StoredMessage]) -> list[Body]:
    """Write turns as a client would: with its system messages, and no call or result whose partner was erased."""
    given = (kept(turn.body, RESPONSES, "prompts") for turn in turns)
    prompts = {to_json(prompt): prompt for each in given if isinstance(each, list) for prompt in each}
    found = [[turn.body for turn in each.turns] for each in paired(turns) if each.role in ("user", "assistant")]
    return [*prompts.values(), *chain.from_iterable([*map(answered, found[:-1]), *found[-1:]])]


def _with_referred(connection: Connection, user_pk: int, items: Sequence[Body]) -> list[Body]:
    """A reference that is not ours is left for the upstream to look up."""
    wanted = {str(item.get("id")) for item in items if kind_of(item) == "item_reference"}
    found: dict[str, Body] = {}
    for reply in _masked(connection, user_pk, queries.latest_responses(connection, user_pk, _REFERABLE_REPLIES)):
        found |= {item["id"]: item for item in to_items([reply.body]) if str(item.get("id")) in wanted and "id" in item}
    return [found.get(str(item.get("id")), item) if kind_of(item) == "item_reference" else item for item in items]
