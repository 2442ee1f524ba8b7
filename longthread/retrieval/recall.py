"""What a context may recall: search results, shared users' too, or the end of the last session."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import accumulate, groupby
from statistics import median
from typing import Any

from sqlalchemy import Row

from longthread.index.vectors import Hits, Scope, Search
from longthread.language.terms import query_vector, terms
from longthread.records.context import Candidate, Outcome
from longthread.retrieval import cues
from longthread.retrieval.allocate import Offer, appraise, appraise_sparingly
from longthread.retrieval.candidates import Pool, QueryVectors, Signal
from longthread.retrieval.quoting import time_of
from longthread.retrieval.rank import Ranking
from longthread.retrieval.rewrite import Query
from longthread.retrieval.search import Wanted, find
from longthread.retrieval.table import Table
from longthread.retrieval.view import View
from longthread.store import chunks, history, sessions
from longthread.store.catalogue import speaker_number
from longthread.store.chunks import Chunk

_SESSIONS_TRIED, _MESSAGES, _MOST_TOKENS = 8, 12, 3000
_MIDDLE_DELAY = 4
_ON_SUBJECT = 0.2
_SOURCES, _UPDATE_HITS, _MOST_TERMS = 2, 9, 40
# A later chunk earns the share of the source's keywords that it has (up to a cap, since a repeat corrects nothing),
# and its lead in cosine over the other hits.
_MOST_SHARE, _LIKENESS_WEIGHT = 0.3, 2.0
_ENOUGH = 0.2
_PREVIEW_CHARS = 200
_SIGNALS: tuple[Signal, ...] = ("keyword", "dense")


@dataclass(frozen=True)
class Ending:
    """How an earlier conversation ended."""

    session: Row[Any]
    chunks: list[Chunk]
    """The most needed first."""


@dataclass(frozen=True)
class Recall:
    pool: Pool
    ranking: Ranking
    offer: Offer
    ending: Ending | None
    in_vain: bool
    """History was searched, and nothing in it beyond the window bears on the input."""
    shared: dict[str, "Recall"] = field(default_factory=dict)
    """What was found in other users' histories, by their ids."""

    def scores(self) -> dict[int, float]:
        """The end of the last session counts as the best. What the window holds has none."""
        ranked = self.ranking.scores()
        for each in self.shared.values():
            ranked |= each.scores()
        if self.ending:
            ranked |= dict.fromkeys((chunk.pk for chunk in self.ending.chunks), max(ranked.values(), default=0.0))
        return ranked

    def explained(self, user_id: str, selected: Mapping[int, Outcome], shown: Mapping[int, int]) -> list[Candidate]:
        """`selected` holds the outcomes of the wanted chunks, and `shown` how much of each message the window has."""
        scores, described = self.scores(), dict[int, Candidate]()
        for owner, each in ((user_id, self), *self.shared.items()):
            described |= dict(each._candidates(owner, scores, selected, shown))
        return [described[pk] for pk in dict.fromkeys([*selected, *described]) if pk in described]

    def _candidates(
        self, owner: str, scores: Mapping[int, float], selected: Mapping[int, Outcome], shown: Mapping[int, int]
    ) -> Iterator[tuple[int, Candidate]]:
        pool, ending = self.pool, self.ending.chunks if self.ending else []
        read = (chunk for table in (pool.table, self.ranking.table) for chunk in table.chunks(range(len(table))))
        by_pk = {chunk.pk: chunk for chunk in (*read, *ending)}
        # Tool results beyond the room never reach the selection.
        crowded_out = set() if self.ending else set(self.ranking.table.pks).difference(self.offer.rest)
        sources = pool.found_by | {"last_session": {chunk.pk for chunk in ending}}
        signals = {str(name): pool.known_scores(name) for name in _SIGNALS}
        signals["graph"] = pool.graph.from_question | pool.graph.from_hits
        least = min(scores.values(), default=0.0)
        for chunk in filter(None, map(by_pk.get, dict.fromkeys([*self.offer.rest, *by_pk]))):
            dropped: Outcome = "out_of_budget" if chunk.pk in crowded_out else "ranked_too_low"
            candidate = Candidate(
                user_id=owner,
                session_id=chunk.session_id,
                message_id=chunk.message_id,
                start=chunk.start,
                end=chunk.end,
                speaker=chunk.speaker,
                created_at=time_of(chunk),
                text=chunk.text.strip()[:_PREVIEW_CHARS],
                tokens=chunk.tokens,
                score=round(scores.get(chunk.pk, least), 4),
                signals={name: round(hits[chunk.pk], 4) for name, hits in signals.items() if chunk.pk in hits},
                found_by=[source for source, hits in sources.items() if chunk.pk in hits] or ["same_message"],
                outcome=selected.get(chunk.pk, "in_window" if shown.get(chunk.message_pk, 0) >= chunk.end else dropped),
            )
            yield chunk.pk, candidate


def recall(
    view: View, query: Query, vectors: QueryVectors | None, wanted: Wanted, session: Row[Any] | None, *, pick_up: bool
) -> Recall:
    pool, ranking = Pool(), Ranking()
    # A bare "where were we?" has no subject, so a search could only find passages that share its words.
    has_subject = query.chance_of("resume_subject") > query.chance_of("resume")
    if not pick_up or has_subject or wanted.effort == "thorough":
        pool, ranking = find(view, query, vectors, wanted)
    if "updates" not in wanted.without and (ranking.needed or wanted.effort == "thorough"):
        pool, ranking = _with_updates(view, pool, ranking)
    if wanted.effort == "sparing":
        offer = appraise_sparingly(ranking, pool.found_by.get("updates", ()))
    else:
        offer = appraise(ranking, wanted.tokens, wanted.effort)
    subject = ranking if has_subject else Ranking()
    if ending := _last_ending(view, session and session.pk, subject, wanted.tokens * 2 // 3) if pick_up else None:
        last = {chunk.pk for chunk in ending.chunks}
        twins = ranking.table.twins_of({chunk.fingerprint for chunk in ending.chunks})
        others = [chunk for chunk in offer.wanted if chunk.pk not in last]
        offer = Offer([*ending.chunks, *others], offer.rest, offer.repeats + ranking.table.chunks(twins))
    in_vain = not offer.wanted and pool.searched and bool(ranking.table or not pool.table)
    offer = Offer(view.quotable(offer.wanted, wanted.tokens), offer.rest, view.quotable(offer.repeats, -1))
    own = Recall(pool, ranking, offer, ending, in_vain)
    # Each history is searched and appraised alone, because term rarity, and so every score, is relative to one user.
    shared = {
        each.user_id: recall(each, query, vectors, wanted, None, pick_up=False) for each in view.shared if not ending
    }
    return _with_shared(own, shared) if shared else own


def _with_updates(view: View, pool: Pool, ranking: Ranking) -> tuple[Pool, Ranking]:
    """Assure a place to what was said later about the best hits, so that an old value comes with its correction.

    A correction often has no word in common with the question, but it has some with the statement that it corrects.
    """
    updates: list[int] = []
    with view.stage("updates"), view.optional("Later statements were not looked for."):
        if ranking.table and (scope := view.scope) is not None:
            sources = [(each, first) for each in ranking.best(_SOURCES) if (first := terms(each.text)[:_MOST_TERMS])]
            searches = [Search(query_vector(first), _after(source, scope), _UPDATE_HITS) for source, first in sources]
            answers = view.index.search(searches) if searches else []
            found = (_update_of(*source, hits, view) for source, hits in zip(sources, answers, strict=True))
            updates = [pk for pk in found if pk is not None]
    for pk in updates:
        ranking = ranking.assuring(Table.of(view.reader, {pk}))
    return replace(pool, found_by=pool.found_by | {"updates": set(updates)}) if updates else pool, ranking


def _after(source: Chunk, scope: Scope) -> Scope:
    return replace(scope, author="user" if source.from_user else "other", since=source.said / 1e6 - 1e-3)


def _update_of(source: Chunk, first_terms: list[str], hits: Hits, view: View) -> int | None:
    found = view.reader.entries(hits.keys())[["pk", "speaker", "said", "session_pk", "seq"]].tolist()
    own = speaker_number(source.speaker)
    later = [pk for pk, speaker, *place in found if speaker == own and tuple(place) > source.place]
    if not later:
        return None
    alike = [
        Search(each, Scope(view.user_pk or 0, pks=later), _UPDATE_HITS)
        for each in view.index.get_dense([source.pk]).values()
    ]
    likeness = view.index.search(alike)[0] if alike else {}
    usual, whole = median(likeness.values() or [0.0]), max(hits.values())
    shares = {pk: hits[pk] / whole for pk in later}
    words = set(first_terms)
    # With nothing to compare it with, as in a new history, each word counts the same.
    for only in view.reader.chunks(later) if len(later) == 1 else ():
        shares[only.pk] = max(shares[only.pk], len(words.intersection(terms(only.text))) / len(words))

    def worth(pk: int) -> float:
        return min(shares[pk], _MOST_SHARE) + _LIKENESS_WEIGHT * (likeness.get(pk, usual) - usual)

    best: int = max(reversed(later), key=worth)
    return best if worth(best) >= _ENOUGH else None


def _with_shared(own: Recall, shared: dict[str, Recall]) -> Recall:
    """Each user gets about as many tokens, if there is not room for all. The ranking stays the user's own."""
    lists = [[chunk._replace(shared_by=name) for chunk in each.offer.wanted] for name, each in shared.items()]
    placed = (
        zip(accumulate((c.tokens for c in found), initial=0), found, strict=False)
        for found in (own.offer.wanted, *lists)
    )
    wanted = [chunk for _, chunk in sorted((pair for pairs in placed for pair in pairs), key=lambda pair: pair[0])]
    repeats = [chunk._replace(shared_by=name) for name, each in shared.items() for chunk in each.offer.repeats]
    in_vain = not wanted and any(each.in_vain for each in (own, *shared.values()))
    return replace(
        own, offer=Offer(wanted, own.offer.rest, own.offer.repeats + repeats), in_vain=in_vain, shared=shared
    )


def _last_ending(view: View, new_pk: int | None, about: Ranking, room: int) -> Ending | None:
    """The end of the latest session with more than greetings in it; of the latest on a subject, if one was found.

    A project's own sessions go before those of none.
    """
    if (scope := view.scope) is None:
        return None

    def visible(session_pk: int, first_seq: int, last_seq: int) -> list[Chunk]:
        table = Table.of(
            view.reader, {each.pk for each in chunks.between(view.connection, session_pk, first_seq, last_seq)}
        )
        return view.reader.chunks(table.only(table.within(scope)).pks)

    among = [pk for pk in ({scope.session_pk} - {None} or _on_subject(about)) if pk and pk != new_pk]
    room = min(room, _MOST_TOKENS)
    for session in sessions.latest(
        view.connection, scope.user_pk, among or scope.sessions, _SESSIONS_TRIED, view.project
    ):
        found = visible(session.pk, first := session.last_seq - _MESSAGES + 1, session.last_seq)
        said = found if session.messages > _MESSAGES else [chunk for chunk in found if chunk.from_user] or found
        if session.pk != new_pk and not all(cues.is_pleasantry(chunk.text) for chunk in said):
            # A run of tool calls makes no sense without the request that set it off.
            asked = history.last_user_seq(view.connection, session.pk) or first
            request = visible(session.pk, asked, asked) if asked < first else []
            return Ending(session, _within(request, room // 4) + _within(found, room))
    return None


def _on_subject(ranking: Ranking) -> set[int]:
    by_session: Counter[int] = Counter()
    for pk, chance in zip(
        ranking.table["session_pk"].tolist(), ranking.shares() if ranking.needed else (), strict=False
    ):
        by_session[pk] += chance
    most = max(by_session.values(), default=0)
    return {pk for pk, chance in by_session.items() if chance >= _ON_SUBJECT * most}


def _within(found: list[Chunk], room: int) -> list[Chunk]:
    """Newest first. The middle of a long message waits, so that one reply does not push out the request before it."""
    ranked = []
    for age, (_, group) in enumerate(groupby(reversed(found), lambda chunk: chunk.message_pk)):
        parts = list(group)
        ranked += [(age + _MIDDLE_DELAY * (0 < at < len(parts) - 1), chunk) for at, chunk in enumerate(parts)]
    taken: list[Chunk] = []
    for _, chunk in sorted(ranked, key=lambda pair: pair[0]):
        if (room := room - chunk.tokens) < 0 and taken:
            break
        taken.append(chunk)
    return taken
