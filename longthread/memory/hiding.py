"""Finds what a request to forget is about, and hides it from contexts, searches and the profile."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from sqlalchemy import Connection

from longthread.errors import UnavailableError
from longthread.index.vectors import Author, Scope, Search, VectorIndex
from longthread.jobs import queue
from longthread.jobs.queue import Work
from longthread.language.facts.clauses import clauses
from longthread.language.facts.forgetting import Secret, meant, subject_span
from longthread.language.facts.pairs import Said
from longthread.language.facts.weights import fitted_for
from longthread.language.sentences import sentence_spans
from longthread.language.terms import query_vector, terms
from longthread.memory.distilling import memories_changed
from longthread.models.embedding import Embedder, Vectors
from longthread.records.messages import StoredMessage
from longthread.store import chunks, erasure, hidden, history, memories, prompts
from longthread.store.chunks import Chunk
from longthread.store.database import Database
from longthread.store.hidden import REPLY_REACH, Place, Request
from longthread.store.memories import Stored
from longthread.store.profiles import set_profile

_CANDIDATES, _MOST_CLAUSES, _REPEATS = 24, 200, 200
_MEMORY_CHARS = 700


@dataclass
class Subject:
    places: set[Place] = field(default_factory=set)
    keys: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Finder:
    database: Database
    index: VectorIndex
    embedder: Embedder
    user_pk: int

    def find(self, request: Request) -> Subject:
        """Only what was said before the request, and the reply to it. To say a thing again is to have it known."""
        with self.database.read() as connection:
            asked = history.text_by_pk(connection, request.message_pk) if request.message_pk else None
        if asked is None:
            return Subject()
        words = asked.text[request.start : request.end]
        said, held = self._named(asked, words) if request.names_subject else (self._just_said(asked, request), [])
        secret = Secret([*said.values(), *(each.searched for each in held)], words if request.names_subject else "")
        places = {*said, *self._echoes(secret, [*(place.message_pk for place in said), asked.pk])}
        keywords = query_vector(secret.telling)
        for chunk in self._chunks_before(asked, [keywords], ("user", "other"), _REPEATS):
            places.update(place for place, text in _sentences(chunk) if secret.is_repeated(text, chunk.from_user))
        if request.names_subject and secret.texts:
            start, end = subject_span(words)
            places.add(Place(asked.session_pk, asked.pk, request.start + start, request.start + end))
        held += [each for each in self._memories_before(asked, [keywords]) if secret.is_repeated(each.searched, True)]
        return Subject(places, {each.memory.key for each in (*held, *self._distilled_from(places))})

    def _named(self, asked: StoredMessage, words: str) -> tuple[dict[Place, str], list[Stored]]:
        queries: list[dict[int, float] | Vectors] = [query_vector(Said(words, None).topic or terms(words))]
        with suppress(UnavailableError):
            queries += list(self.embedder.embed([words[slice(*subject_span(words))], words], query=True))
        held = self._memories_before(asked, queries)
        found = self._chunks_before(asked, queries, ("user",), _CANDIDATES)
        with self.database.read() as connection:
            sources = [history.text_by_pk(connection, each.message_pk) for each in held if each.message_pk]
        quoted = {each.searched for each in held}
        said = {place: text for turn in filter(None, sources) for place, text in _clauses(turn) if text in quoted}
        said |= [(place, text) for chunk in found for place, text in _sentences(chunk, by_clause=True)][:_MOST_CLAUSES]
        texts = sorted({*said.values(), *(each.searched[:_MEMORY_CHARS] for each in held)})
        request, *candidates = self._said([words, *texts])
        chosen = {each.text for each in meant(request, candidates)}
        return (
            {place: text for place, text in said.items() if text in chosen},
            [each for each in held if each.searched[:_MEMORY_CHARS] in chosen],
        )

    def _just_said(self, asked: StoredMessage, request: Request) -> dict[Place, str]:
        """What precedes the request in its own turn, if that says anything, or else the user's turn before."""
        before = {place: text for place, text in _clauses(asked) if place.end <= request.start}
        with self.database.read() as connection:
            has_memory = memories.from_messages(connection, self.user_pk, [asked.pk])
            last = history.user_texts_before(connection, asked.session_pk, asked.seq, 1)
        if before and (has_memory or not last or Secret(list(before.values()), "").details):
            return before
        return dict(each for turn in last for each in _sentences_of(turn))

    def _said(self, texts: list[str]) -> list[Said]:
        if fitted_for(self.embedder.name):
            with suppress(UnavailableError):
                return list(map(Said, texts, self.embedder.embed(texts)))
        return [Said(text, None) for text in texts]

    def _search(self, queries: Sequence[dict[int, float] | Vectors], scopes: Sequence[Scope], limit: int) -> list[int]:
        """The best of each search first."""
        searches = [Search(query, scope, limit) for query in queries if len(query) for scope in scopes]
        ranked = (
            sorted((rank, pk) for hits in self.index.search(searches) for rank, pk in enumerate(hits))
            if searches
            else []
        )
        return list(dict.fromkeys(pk for _, pk in ranked))

    def _chunks_before(
        self, asked: StoredMessage, queries: Sequence[dict[int, float] | Vectors], authors: Sequence[Author], limit: int
    ) -> list[Chunk]:
        until = asked.created_at.timestamp() + 1e-3
        pks = self._search(queries, [Scope(self.user_pk, author=author, until=until) for author in authors], limit)
        with self.database.read() as connection:
            found = {each.pk: each for each in chunks.load(connection, self.user_pk, pks, hidden_too=True)}
        moment = round(asked.created_at.timestamp() * 1e6)
        return [found[pk] for pk in pks if pk in found and (found[pk].said, found[pk].message_pk) < (moment, asked.pk)]

    def _memories_before(self, asked: StoredMessage, queries: Sequence[dict[int, float] | Vectors]) -> list[Stored]:
        points = self._search(queries, [Scope(self.user_pk, author="memory")], _CANDIDATES)
        with self.database.read() as connection:
            found = memories.values_at(connection, self.user_pk, points)
        return [each for each in found if (each.memory.valid_from, each.message_pk or 0) < (asked.created_at, asked.pk)]

    def _echoes(self, secret: Secret, message_pks: Iterable[int]) -> Iterator[Place]:
        """In the replies to these messages."""
        for pk in set(message_pks):
            with self.database.read() as connection:
                turn = history.text_by_pk(connection, pk)
                after = (
                    history.texts_between(connection, turn.session_pk, turn.seq + 1, turn.seq + REPLY_REACH)
                    if turn
                    else []
                )
            for reply in after:
                if reply.from_user:
                    break
                yield from (place for place, text in _sentences_of(reply) if secret.is_echoed(text))

    def _distilled_from(self, places: Collection[Place]) -> Iterator[Stored]:
        with self.database.read() as connection:
            held = memories.from_messages(connection, self.user_pk, {place.message_pk for place in places})
            turns = {each.pk: history.text_by_pk(connection, each.message_pk or 0) for each in held}
        for each in held:
            if turn := turns[each.pk]:
                texts = [turn.text[place.start : place.end] for place in places if place.message_pk == turn.pk]
                is_quoted = each.memory.origin == "quoted"
                if any(
                    each.searched in t or t in each.searched if is_quoted else Secret([t], "").is_echoed(each.searched)
                    for t in texts
                ):
                    yield each


def _clauses(turn: StoredMessage) -> Iterator[tuple[Place, str]]:
    text = turn.text
    return ((Place(turn.session_pk, turn.pk, start, end), text[start:end]) for start, end, _ in clauses(text))


def _sentences_of(turn: StoredMessage) -> Iterator[tuple[Place, str]]:
    text = turn.text
    return ((Place(turn.session_pk, turn.pk, start, end), text[start:end]) for start, end in sentence_spans(text))


def _sentences(chunk: Chunk, *, by_clause: bool = False) -> Iterator[tuple[Place, str]]:
    for start, end, *_ in clauses(chunk.text) if by_clause else sentence_spans(chunk.text):
        yield Place(chunk.session_pk, chunk.message_pk, chunk.start + start, chunk.start + end), chunk.text[start:end]


def hide(connection: Connection, work: Work, request: Request, subject: Subject) -> None:
    """Nothing is hidden if the request has been undone meanwhile."""
    if hidden.set_settled(connection, work.user_pk, request):
        places = hidden.add_places(connection, work.user_pk, request.id, subject.places)
        redo(connection, work, places, hidden.add_memories(connection, work.user_pk, request, subject.keys))


def redo(connection: Connection, work: Work, places: Collection[Place], memory_pks: Collection[int]) -> None:
    """These have been hidden or brought back, so what was made from them is made again."""
    if not places and not memory_pks:
        return
    user_pk, by_session = work.user_pk, defaultdict(set)
    queue.restart(connection, user_pk)  # or one that is running might commit what it read before
    for place in places:
        by_session[place.session_pk].add(place.message_pk)
    for session_pk, message_pks in by_session.items():
        prompts.forget(connection, user_pk, "message", message_pks)
        if covered := erasure.delete_summaries(connection, session_pk, history.seqs_of(connection, message_pks)):
            erasure.delete_user_summary(connection, user_pk)
            queue.enqueue(connection, [("resummarise", Work(user_pk, session_pk, covered, covered, work.background))])
    if memory_pks:
        prompts.forget(connection, user_pk, "memory", memory_pks)
        set_profile(connection, user_pk, value=None)
    memories_changed(connection, user_pk, work.background)
