"""The one view of what a request may see: by user, project, agent and filters, less hidden spans and secrets.

All stored text on its way to a caller or a model is read through it. SQL works out which keys are visible and the index
filters by them, so a change of project or metadata counts from its commit.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta, timezone
from functools import cache, cached_property, lru_cache, partial
from typing import Any

from sqlalchemy import Connection, Row

from longthread.errors import UnavailableError
from longthread.index.vectors import Scope, Search, VectorIndex
from longthread.ingest.digests import Digester
from longthread.language import secrets
from longthread.language.matching import LEFT_OUT, replaced
from longthread.language.terms import query_vector, term_spans, terms
from longthread.memory.changes import changes_among
from longthread.models.embedding import Embedder
from longthread.models.llm import Llm
from longthread.models.probes import ProbeCache
from longthread.records.context import Filters
from longthread.records.memories import Memory
from longthread.records.messages import StoredMessage, without_media
from longthread.records.metadata import matching_keys, spellings
from longthread.records.sessions import Digest, Session
from longthread.records.state import Observation, PendingCall, StateFields, StateVersion
from longthread.retrieval.quoting import time_of
from longthread.store import hidden, history, memories, metadata, revisions, sessions, states
from longthread.store.catalogue import Catalogue, ChunkReader
from longthread.store.chunks import ORDINAL_BITS, Chunk
from longthread.store.memories import Stored
from longthread.store.revisions import Later, Revised

CALL_CHARS = 200
_TEXT_KEYS = ("role", "name", "content", "tool_calls", "function_call", "tool_call_id", "metadata")
_SCANNED_CHARS = 8000  # of a call: enough to hold the whole of any secret that begins in the part shown
_ENDS_CHARS = 16


@dataclass(frozen=True)
class View:
    """One request's access to one user's data, and what the request has to report."""

    connection: Connection
    index: VectorIndex
    catalogue: Catalogue
    embedder: Embedder
    probes: ProbeCache
    llm: Llm | None
    user_id: str
    user_pk: int | None
    """None for a user who has written nothing."""
    mask_secrets: bool
    shared_users: Mapping[str, int] = field(default_factory=dict)
    """The keys of the other users who may be drawn on, by id."""
    notices: list[str] = field(default_factory=list)
    milliseconds: dict[str, float] = field(default_factory=dict)
    project: str | None = None
    """Only this project's things and those of no project are visible. With None, all are."""
    agent_id: str | None = None
    filters: Filters = field(default_factory=Filters)
    asked_at: datetime | None = None

    @cached_property
    def now(self) -> datetime:
        """Dates are shown in its zone. By default that is the zone of the user's messages, or else this machine's."""
        if self.asked_at:
            return self.asked_at
        offset = sessions.latest_offset(self.connection, self.user_pk)
        return datetime.now(UTC).astimezone(timezone(timedelta(seconds=offset)) if offset else None)

    def day(self, moment: datetime) -> str:
        return str(moment.astimezone(self.now.tzinfo).date())

    def _in_zone(self, chunk: Chunk) -> Chunk:
        offset = int((time_of(chunk).astimezone(self.now.tzinfo).utcoffset() or timedelta()).total_seconds())
        if offset == chunk.utc_offset and not chunk.repeats:
            return chunk
        return chunk._replace(utc_offset=offset, repeats=tuple(map(self._in_zone, chunk.repeats)))

    @cached_property
    def shared(self) -> list["View"]:
        """The views of the shared users, whose agents' private memories are never visible."""
        theirs = partial(replace, self, shared_users={}, agent_id=None, asked_at=self.now)
        return [theirs(user_id=name, user_pk=pk) for name, pk in self.shared_users.items()]

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.milliseconds[name] = round((time.perf_counter() - started) * 1000, 2)

    @contextmanager
    def optional(self, consequence: str) -> Iterator[None]:
        """If a model or the index is down, go on without it, and say so."""
        try:
            yield
        except UnavailableError as error:
            self.notices.append(f"{consequence} {error}")

    def session(self, session_id: str | None) -> Row[Any] | None:
        if self.user_pk is None or session_id is None:
            return None
        return sessions.find_session(self.connection, self.user_pk, session_id)

    @cached_property
    def scope(self) -> Scope | None:
        """The visible history, or None if there is none."""
        only, session = self.filters, self.session(self.filters.session_id)
        if self.user_pk is None or (only.session_id and not session):
            return None
        of_project = sessions.visible(self.connection, self.user_pk, self.project)
        matched, pks = None, None
        if only.metadata:
            matched, pks = metadata.matching(self.connection, self.user_pk, only.metadata)
        limits = [each for each in (of_project, matched, session and frozenset([session.pk])) if each is not None]
        among = frozenset.intersection(*limits) if limits else None
        since, until = (moment.timestamp() if moment else None for moment in (only.since, only.until))
        scope = Scope(self.user_pk, role=only.role, since=since, until=until, pks=pks, sessions=among)
        return None if frozenset() in (among, pks) else scope

    @property
    def whole_sessions(self) -> Scope | None:
        """The scope, unless a filter leaves out what a summary might hold."""
        is_filtered = self.filters.role or self.filters.since or self.filters.until
        return self.scope if self.scope and self.scope.pks is None and not is_filtered else None

    @cached_property
    def reader(self) -> ChunkReader:
        return ChunkReader(self.connection, self.catalogue, self.user_pk or 0, mask_secrets=self.mask_secrets)

    def memory_keys(self, pks: Collection[int], *, searched: bool = False) -> set[int]:
        """Those of these memories that the project and the metadata filter admit.

        One that lacks a key of the filter may come as a pinned memory or an instruction, but is not `searched` for.
        """
        if not pks or not (self.project is not None or self.filters.metadata):
            return set(pks)
        wanted = spellings(self.filters.metadata or {})
        return {
            pk
            for pk, (project, flat) in metadata.of_memories(self.connection, pks).items()
            if self.project is None or project in (None, self.project)
            if matching_keys(flat, wanted) == (wanted.keys() if searched else wanted.keys() & flat.keys())
        }

    def memories(self, found: Sequence[Stored]) -> list[Stored]:
        """The visible ones. An agent's value of a key hides the shared one, and a project's that of no project."""
        admitted = self.memory_keys([each.pk for each in found])
        found = [each for each in found if each.pk in admitted]
        if not found or not (self.agent_id or self.project):
            return found
        keys = {each.memory.key for each in found}
        agents, either = memories.overriding_keys(self.connection, self.user_pk or 0, self.agent_id, self.project, keys)
        return [
            each
            for each in found
            if each.memory.agent_id or each.memory.key not in (agents if each.memory.project else either)
        ]

    def later_words(self, memory_pks: Collection[int]) -> dict[int, list[Later]]:
        """For each of these memories that the user has since changed, their later statements."""
        return {each.pk: each.later for each in self._visible(revisions.of_memories(self.connection, memory_pks))}

    def with_later_words(self, found: list[Chunk]) -> list[Chunk]:
        by_message = defaultdict(list)
        said_in = {chunk.message_pk for chunk in found if chunk.from_user}
        for each in self._visible(revisions.of_messages(self.connection, said_in)):
            by_message[each.message_pk].append(each)
        return [
            chunk._replace(later=tuple(later for each in revised if _is_in(each, chunk.text) for later in each.later))
            if (revised := by_message.get(chunk.message_pk))
            else chunk
            for chunk in found
        ]

    def _visible(self, found: list[Revised]) -> Iterator[Revised]:
        admitted = self.memory_keys({later.pk for each in found for later in each.later})
        for each in found:
            shown = (e._replace(text=self.masked(e.text), said=e.said.astimezone(self.now.tzinfo)) for e in each.later)
            yield replace(each, later=[later for later in shown if later.pk in admitted])

    def quotable(self, found: Iterable[Chunk], room: int) -> list[Chunk]:
        """The chunks with their titles, the calls that made them and the user's later words.

        A tool's result says little without its call. Calls are read for as many results as could fit in `room`.
        """
        calls: dict[int, str] = {}
        scrubbed = cache(self.scrubbed)
        ready = []
        for chunk in found:
            if chunk.role in ("tool", "function"):
                if chunk.message_pk not in calls:
                    if room < 0:
                        continue
                    call = history.call_before(self.connection, chunk.session_pk, chunk.seq, self._hidden_messages)
                    line = " ".join(self._call(call or "").split())
                    calls[chunk.message_pk] = line if len(line) <= CALL_CHARS else f"{line[:CALL_CHARS]}…)"
                    room -= chunk.tokens
                chunk = chunk._replace(call=calls[chunk.message_pk])
            chunk = self._in_zone(chunk)
            title = chunk.session_title and scrubbed(chunk.session_title)
            ready.append(chunk if title == chunk.session_title else chunk._replace(session_title=title))
        return self.with_later_words(ready)

    def titled(self, session: Row[Any]) -> Session:
        """Return a session's record. One that has no title is named after its first request."""
        title = self.scrubbed(session.title) if session.title else self._digester(session).title(session.last_seq)
        return sessions.session_record(session).model_copy(update={"title": title})

    def digest(self, session: Row[Any], first_seq: int = 1, last_seq: int | None = None) -> Digest:
        last_seq = last_seq or session.last_seq
        return self._digester(session).digest(first_seq, last_seq, ends_session=last_seq == session.last_seq)

    def _digester(self, session: Row[Any]) -> Digester:
        return Digester(self.connection, session.pk, self.mask_secrets, changes_among)

    def _call(self, text: str) -> str:
        return self.scrubbed(text[:_SCANNED_CHARS], credentials=True)

    def state(self, session_pk: int | None, agent_id: str | None) -> StateVersion:
        """The latest version of a task state. What came from a tool is masked as a tool's result is."""

        def shown(item: Any) -> Any:
            if isinstance(item, Observation):
                return item.model_copy(update={name: self.scrubbed(text, credentials=True) for name, text in item})
            return list(map(shown, item)) if isinstance(item, list) else item and self.scrubbed(item)

        state = states.latest(self.connection, session_pk, agent_id)
        return state.model_copy(update={name: shown(getattr(state, name)) for name in StateFields.model_fields})

    def pending_calls(self, session: Row[Any]) -> list[PendingCall]:
        found = history.pending_calls(self.connection, session, self._hidden_messages)
        return [each.model_copy(update={"arguments": self._call(each.arguments)}) for each in found]

    def turns(self, session_pk: int, found: Iterable[StoredMessage], *, live: bool = False) -> Iterator[StoredMessage]:
        """Whole messages of one session, without their hidden spans. Only a `live` conversation keeps its secrets."""
        for turn in map(hidden.mask(self.connection, session_pk).turn, found):
            if self.mask_secrets and not live:
                turn = replace(turn, body=secrets.masked_message(turn.body, credentials=not turn.from_user))
            yield turn

    def texts(self, session_pk: int, found: Iterable[StoredMessage]) -> Iterator[StoredMessage]:
        """As `turns`, but with text and calls alone. Reasoning and documents could repeat what is hidden."""
        bodies = ((turn, without_media(turn.body)) for turn in found)
        plain = (replace(turn, body={key: body[key] for key in body if key in _TEXT_KEYS}) for turn, body in bodies)
        return self.turns(session_pk, plain)

    def is_plain_to_see(self, turn: StoredMessage, text: str, span: tuple[int, int]) -> bool:
        """True if `texts` would surely leave this span of a turn's text as it is. It is far quicker to ask."""
        is_masked = self.mask_secrets and secrets.touches_secret(text, span, credentials=not turn.from_user)
        return not is_masked and turn.pk not in self._masks(turn.session_pk).spans

    @cached_property
    def _masks(self) -> Callable[[int], hidden.Mask]:
        return lru_cache(maxsize=4)(partial(hidden.mask, self.connection))

    def masked(self, text: str, *, credentials: bool = False) -> str:
        """Mask keys and tokens of known formats, or with `credentials` whatever looks like a credential."""
        return secrets.masked(text, credentials=credentials) if self.mask_secrets else text

    def scrubbed(self, text: str, *, credentials: bool = False) -> str:
        """For text that is no message, such as a title: also blank the words that only hidden spans have."""
        text = self.masked(text, credentials=credentials)
        words = term_spans(text) if self.reader.hidden else ()
        return replaced(text, {(start, end): LEFT_OUT for start, end, own in words if any(map(self._is_hidden, own))})

    def _is_hidden(self, term: str) -> bool:
        if self._hidden_terms.get(term, False) is None:
            self._hidden_terms[term] = True
            with self.optional("Titles and task state may lack some words."):
                search = Search(query_vector([term]), Scope(self.user_pk or 0), len(self.reader.hidden) + 20)
                elsewhere = self.reader.chunks(list(self.index.search([search])[0]))
                self._hidden_terms[term] = not any(term in terms(chunk.text) for chunk in elsewhere)
        return bool(self._hidden_terms.get(term))

    @cached_property
    def _hidden_terms(self) -> dict[str, bool | None]:
        """The terms of the hidden spans. Each maps to whether it stands nowhere else, once that has been looked up."""
        parts = (text[start:end] for text, spans in self.reader.hidden.values() for start, end in spans)
        return dict.fromkeys(terms("\n".join(parts)))

    @cached_property
    def _hidden_messages(self) -> set[int]:
        return {pk >> ORDINAL_BITS for pk in self.reader.hidden}


def _is_in(revised: Revised, text: str) -> bool:
    """A chunk may end within a statement. An LLM's wording cannot be traced to one chunk."""
    return not revised.is_quotation or revised.text[:_ENDS_CHARS] in text or revised.text[-_ENDS_CHARS:] in text


def masked_memory(memory: Memory) -> Memory:
    """Read by its key, what the caller wrote comes back as it was. What was distilled loses its secrets."""
    value = memory.value if memory.origin == "written" else secrets.masked_json(memory.value)
    return memory.model_copy(update={"value": value})
