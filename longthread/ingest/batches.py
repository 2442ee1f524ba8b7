"""The messages of one call of `add`, of which one in Anthropic's blocks may be stored as several."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from sqlalchemy import Connection

from longthread.errors import ConflictError, InvalidInputError
from longthread.records.anthropic_blocks import in_chat_shape
from longthread.records.messages import Message
from longthread.records.metadata import Flat, of_body
from longthread.store import history
from longthread.store.history import NewMessage

_NOT_FILTERABLE = "messages[{}].metadata is stored, but not all of it can be filtered by: {}."


class Batch:
    def __init__(self, sent: Sequence[Message], metadata: Flat | None = None) -> None:
        """`metadata` goes to each message, under what that has of its own."""
        sent = [_with(metadata, each, f"messages[{at}].metadata") for at, each in enumerate(sent)] if metadata else sent
        faults = ((at, of_body(each.model_extra or {})[1]) for at, each in enumerate(sent))
        self.notices = list(islice((_NOT_FILTERABLE.format(at, fault) for at, fault in faults if fault), 3))
        self._whole = history.draft(sent)
        self.ids = [each.id for each in self._whole]
        shaped = (in_chat_shape(each, self.ids[at], f"messages[{at}]") for at, each in enumerate(sent))
        self._pieces = {at: history.draft(pieces) for at, pieces in enumerate(shaped) if pieces}

    def unseen(self, connection: Connection, session_pk: int | None) -> list[NewMessage]:
        drafts = [
            draft
            for at, whole in enumerate(self._whole)
            for draft in (self._pieces[at] if self._is_cut(connection, session_pk, at) else [whole])
        ]
        return history.unseen(connection, session_pk, drafts)

    def count(self, drafts: Sequence[NewMessage]) -> int:
        """How many of the messages as they were sent are among these."""
        return len({each.id for each in drafts}.intersection(self.ids))

    def _is_cut(self, connection: Connection, session_pk: int | None, at: int) -> bool:
        """Release 0.1.0 stored such a message as it came. Sent again, it is still a duplicate."""
        if at not in self._pieces:
            return False
        with suppress(ConflictError):
            return bool(history.unseen(connection, session_pk, [self._whole[at]]))
        return True


def _with(metadata: Flat, message: Message, field: str) -> Message:
    if not isinstance(own := (message.model_extra or {}).get("metadata") or {}, dict):
        raise InvalidInputError(f"{field}: must be an object, to be joined with the call's metadata", field=field)
    return message.model_copy(update={"metadata": metadata | own})
