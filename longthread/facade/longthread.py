"""The library's entry point. A decorated method has its signature and docstring in `client.methods`."""

import copy
import json
import os
import weakref
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, cast

from sqlalchemy import Connection

from longthread.chat.chat import Chat, origins
from longthread.client import Store
from longthread.client.methods import Methods
from longthread.client.tools import dispatch
from longthread.core import Core, open_core
from longthread.errors import ConflictError, InvalidInputError, NotFoundError, refusal
from longthread.facade.memories import Memories
from longthread.facade.sessions import Sessions, Summaries, TaskState
from longthread.ingest import erasing, writing
from longthread.language.secrets import masked_json
from longthread.language.tokens import token_counter
from longthread.memory import archives, corrections
from longthread.memory.erasing import erase_subject
from longthread.models.embedding import Embedder
from longthread.records.archives import Archive, Restored
from longthread.records.base import Page, check_id, parse, storable, to_json
from longthread.records.context import Context, ContextRequest, SearchRequest, SearchResults, ToolCall, ToolResult
from longthread.records.hidden import ForgetRequest, Forgotten
from longthread.records.messages import Added, Message, MessageEdit, Status, StoredMessage
from longthread.records.native import without
from longthread.records.proxied import History, Prompt, PromptRequest
from longthread.records.sessions import MAX_TITLE_CHARS, NewMessages, Summariser, SummaryTrigger, TimelineEntry
from longthread.retrieval.briefing import TimelineRequest, timeline
from longthread.retrieval.builder import build_context
from longthread.retrieval.exact import search_exact
from longthread.retrieval.search import search
from longthread.settings import Settings, load_settings
from longthread.store import history, sessions, users
from longthread.store.fairness import paced


class Longthread(Store):
    """A memory store. It is safe to share between threads, and any number of processes may open the same folder.

    `data_dir` overrides the one in `settings`, which by default come from the environment. With `worker=False`
    background work is left to another process. `compact_when` and `summariser` replace the built-in ones.
    """

    def __init__(
        self,
        data_dir: str | os.PathLike[str] | None = None,
        *,
        settings: Settings | None = None,
        embedder: Embedder | None = None,
        worker: bool = True,
        compact_when: SummaryTrigger | None = None,
        summariser: Summariser | None = None,
    ) -> None:
        self.settings = settings or load_settings(data_dir=data_dir)
        if data_dir is not None:
            self.settings = self.settings.model_copy(update={"data_dir": Path(data_dir).expanduser().absolute()})
        with ExitStack() as closing:
            core = closing.enter_context(open_core(self.settings, embedder, compact_when, summariser))
            core.start(worker=worker)
            # Runs once, at close() or at exit. Dropping the last reference does not close: the worker goes on.
            self._close = weakref.finalize(core.worker, closing.pop_all().close)
        self._attach(core)

    def _attach(self, core: Core) -> None:
        self._core, self._mask_secrets = core, core.settings.mask_secrets
        self.sessions = Sessions(core)
        self.summaries = Summaries(core)
        self.memories = Memories(core)
        self.state = TaskState(core)

    def close(self) -> None:
        """Stop the worker and release the stores. Unfinished jobs resume at the next opening."""
        self._close()

    def for_tenant(self, tenant: str) -> Self:
        """Give the same stores as another tenant sees them: with its own users, and none of anyone else's."""
        view = copy.copy(self)
        view._attach(replace(self._core, tenant=check_id(tenant, "tenant")))
        return view

    def prepare(self) -> None:
        """Load the embedding model now, fetching it if need be, rather than on first use."""
        token_counter(self.settings.encoding)
        self._core.probes.get(self._core.embedder.embed(["ready"], query=True).shape[1])

    @Methods.add.implementation
    def add(self, user_id: str, session_id: str, given: NewMessages) -> Added:
        batch = writing.Batch(given.messages, given.metadata)
        if given.dry_run or not batch.ids:
            with self._core.database.read() as connection:
                found = self._core.find_session(connection, user_id, session_id)
                fresh = history.unseen(connection, found.pk if found else None, batch.messages)
        else:
            with self._core.write() as connection:
                session = self._core.ensure_session(connection, user_id, session_id)
                fresh = history.unseen(connection, session.pk, batch.messages)
                # Messages that are sent again do not undo a move.
                if given.project is not None and (fresh or not session.project):
                    corrections.move(connection, session, given.project)
                    session = self._core.ensure_session(connection, user_id, session_id)
                writing.append(connection, session, fresh, background=given.background)
                if given.title and given.title != session.title:
                    sessions.update(connection, session.pk, title=storable(given.title[:MAX_TITLE_CHARS]))
        added = batch.count(fresh)
        return Added(added=added, duplicates=len(batch.ids) - added, ids=batch.ids, notices=batch.notices)

    def users(self, *, limit: int = 100, cursor: str | None = None) -> Page[str]:
        """List the users' ids, in the order in which they were first stored."""
        with self._core.database.read() as connection:
            return users.list_users(connection, self._core.tenant, limit, cursor)

    @Methods.forget.implementation
    def forget(self, user_id: str, request: ForgetRequest) -> Forgotten:
        with self._core.database.read() as connection:
            user_pk = self._core.find_user(connection, user_id)
        return erase_subject(self._core.sweeper, user_pk, request)

    @Methods.export_user.implementation
    def export_user(self, user_id: str) -> Archive:
        with self._core.database.snapshot() as connection:
            if (user_pk := self._core.find_user(connection, user_id)) is None:
                raise NotFoundError(f"user_id: nothing is stored for {user_id!r}", field="user_id")
            return archives.export_user(connection, user_pk)

    def import_user(self, user_id: str, archive: Archive | Mapping[str, Any]) -> Restored:
        """Store an archive as this user's. Importing it again adds only what is missing."""
        if isinstance(archive, dict) and isinstance(archive.get("sessions"), list):
            archive = archive | {"sessions": paced(archive["sessions"])}  # Checking them all takes long.
        restored = archives.import_user(self._core.database, self._core.tenant, user_id, parse(Archive, archive))
        self._core.worker.wake()
        return restored

    def messages(
        self, user_id: str, session_id: str, *, limit: int = 100, cursor: str | None = None, around: str | None = None
    ) -> Page[Message]:
        """List a session's messages as they were sent, oldest first, or those `around` one as a model may see them."""
        with (self._core.view if around is None else self._core.access)(user_id) as view:
            session = self._core.require_session(view.connection, user_id, session_id)
            if around is not None and not cursor:
                cursor = history.cursor_before(
                    view.connection, _require_turn(view.connection, session.pk, around), limit
                )
            page = history.list_messages(view.connection, session.pk, limit, cursor)
            turns = page.items if around is None else view.texts(session.pk, page.items)
            return Page(items=[turn.message() for turn in turns], next_cursor=page.next_cursor)

    @Methods.timeline.implementation
    def timeline(self, user_id: str, request: TimelineRequest) -> Page[TimelineEntry]:
        with self._core.access(user_id) as view:
            return timeline(view, request)

    def message(self, user_id: str, session_id: str, message_id: str, *, masked: bool = False) -> Message:
        """Read one whole message. `masked` gives only its text, without secrets and what is to be forgotten."""
        with (self._core.access if masked else self._core.view)(user_id) as view:
            session = self._core.require_session(view.connection, user_id, session_id)
            turn = _require_turn(view.connection, session.pk, message_id)
            if masked:
                shown = next(view.texts(session.pk, [turn]))
                turn = replace(turn, body=without(shown.body, "tool_calls", "function_call") | {"content": shown.text})
            return turn.message()

    @Methods.edit_message.implementation
    def edit_message(self, user_id: str, session_id: str, message_id: str, change: MessageEdit) -> Message:
        with self._core.write() as connection:
            self._core.find_user(connection, user_id, exclusive=True)
            session = self._core.require_session(connection, user_id, session_id)
            turn = _require_turn(connection, session.pk, message_id)
            with corrections.kept(connection, session, turn.pk):
                notes = writing.edit(connection, session, turn, change)
            edited = _require_turn(connection, session.pk, message_id)
        if notes:
            self._core.sweeper.sweep_now(notes)
        return edited.message()

    def status(self, user_id: str) -> Status:
        with self._core.database.read() as connection:
            user_pk = self._core.find_user(connection, user_id)
        return Status(messages=0, pending=0, failed=0) if user_pk is None else self._core.status(user_pk)

    @Methods.search.implementation
    def search(self, user_id: str, request: SearchRequest) -> SearchResults:
        if request.cursor and not request.exact:
            raise refusal("cursor", "only an exact search has pages")
        with self._core.access(user_id) as view:
            return search_exact(view, request) if request.exact else search(view, request)

    @Methods.call_tool.implementation
    def call_tool(self, user_id: str, call: ToolCall) -> ToolResult:
        try:
            answer = dispatch(cast(Any, self), user_id, call)
        except (InvalidInputError, NotFoundError, ConflictError) as error:
            return ToolResult(content=storable(str(error)), is_error=True)
        plain = json.loads(to_json({name: each for name, each in answer.items() if each or name != "notices"}))
        plain = masked_json(plain) if self.settings.mask_secrets else plain
        return ToolResult(content=storable(json.dumps(plain, ensure_ascii=False, separators=(",", ":"))))

    @Methods.context.implementation
    def context(self, user_id: str, request: ContextRequest) -> Context:
        with self._core.access(user_id, request.also_from) as access:
            return build_context(access, request, token_counter(request.encoding or self.settings.encoding))

    @Methods.prompt.implementation
    def prompt(self, user_id: str, given: PromptRequest) -> Prompt:
        chat = Chat(self._core, user_id, given.project, given.memory_tools, given.alternating)
        sent = [each.body() for each in given.messages]
        made = chat.prompt(sent, given.session_id, given.budget, given.tools)
        about: Any = {"session_id": made.position.session_id, "tokens": made.tokens, "notices": made.notices}
        return Prompt(messages=made.messages, origins=origins(made.messages, sent), **about)

    @Methods.sync.implementation
    def sync(self, user_id: str, given: History) -> str:
        chat = Chat(self._core, user_id, given.project, given.memory_tools)
        return chat.sync([each.body() for each in given.messages], given.session_id).session_id

    def _erase(self, user_id: str, session_id: str | None = None, message_id: str | None = None) -> bool:
        with self._core.write() as connection:
            if (user_pk := self._core.find_user(connection, user_id, exclusive=True)) is None:
                return False
            notes = erasing.erase(connection, user_pk, session_id, message_id)
        if notes:
            self._core.sweeper.sweep_now(notes)
        return bool(notes)

    delete_message = Methods.delete_message.implementation(_erase)
    delete_session = Methods.delete_session.implementation(_erase)
    delete_user = Methods.delete_user.implementation(_erase)


def _require_turn(connection: Connection, session_pk: int, message_id: str) -> StoredMessage:
    if (turn := history.find_turn(connection, session_pk, check_id(message_id, "message_id"))) is None:
        raise NotFoundError(f"message_id: this session has no message {message_id!r}", field="message_id")
    return turn
