"""What a context may recall: search results, shared users' too, or the end of the last session."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import accumulate, repeat, zip_longest
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Row

from longthread.index.vectors import Scope, Search
from longthread.language.examples import asking_terms
from longthread.language.prose import is_pleasantry
from longthread.language.terms import query_vector, terms
from longthread.models.embedding import unit
from longthread.records.context import Candidate, Outcome
from longthread.retrieval.allocate import Offer, appraise
from longthread.retrieval.candidates import Pool, Signal
from longthread.retrieval.outline import outline, said_in, wants_outline, with_period
from longthread.retrieval.quoting import once, time_of, with_replies_cut, with_subjects
from longthread.retrieval.rank import Ranking
from longthread.retrieval.rewrite import Query
from longthread.retrieval.search import Wanted, find
from longthread.retrieval.table import Column, Table, best_few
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
_KIN_SOURCES, _KIN_HITS = 4, 40
_PREVIEW_CHARS = 200
_SIGNALS: tuple[Signal, ...] = ("keyword", "dense", "graph")
_TRACED = ("session_id", "message_id", "start", "end", "speaker", "tokens")


class Ending(NamedTuple):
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
    shared: dict[str, "Recall"]
    """What was found in other users' histories, by their ids."""

    def scores(self) -> dict[int, float]:
        """The end of the last session counts as the best, and any other chunk that was not ranked as the worst."""
        ranked = self.ranking.scores()
        for each in self.shared.values():
            ranked |= each.scores()
        if self.ending:
            ranked |= dict.fromkeys((chunk.pk for chunk in self.ending.chunks), max(ranked.values(), default=0.0))
        return defaultdict(repeat(min(ranked.values(), default=0.0)).__next__, ranked)

    def explained(self, user_id: str, selected: Mapping[int, Outcome], shown: Mapping[int, int]) -> list[Candidate]:
        """`selected` holds the outcomes of the wanted chunks, and `shown` how much of each message the window has."""
        scores, described = self.scores(), dict[int, Candidate]()
        for owner, each in ((user_id, self), *self.shared.items()):
            pool, wanted = each.pool, [chunk for chunk in each.offer.wanted if not chunk.shared_by]
            signals = {name: dict(zip(pool.table.pks, pool.scores(name, 0).tolist(), strict=True)) for name in _SIGNALS}
            ranked = set(each.ranking.table.pks).difference(each.offer.rest)
            for chunk in (*wanted, *pool.table.chunks(range(len(pool.table)))):
                dropped: Outcome = "out_of_budget" if chunk.pk in ranked else "ranked_too_low"
                dropped = "in_window" if shown.get(chunk.message_pk, 0) >= chunk.end else dropped
                described[chunk.pk] = Candidate(
                    **{name: getattr(chunk, name) for name in _TRACED},
                    user_id=owner,
                    created_at=time_of(chunk),
                    text=chunk.text.strip()[:_PREVIEW_CHARS],
                    score=round(scores[chunk.pk], 4),
                    signals={name: round(score, 4) for name in signals if (score := signals[name].get(chunk.pk))},
                    found_by=[source for source, pks in pool.found_by.items() if chunk.pk in pks] or ["same_message"],
                    outcome=selected.get(chunk.pk, dropped),
                )
        return [described[pk] for pk in dict.fromkeys([*selected, *self.offer.rest, *described]) if pk in described]


def recall(view: View, query: Query, wanted: Wanted, *, pick_up: bool) -> Recall:
    pool, ranking = Pool(), Ranking()
    # A bare "where were we?" has no subject, so a search could only find passages that share its words.
    own_words = [term for term in terms(query.gist) if len(term) > 1 and not asking_terms()[term]]
    least = 1 if query.gist.isascii() else 5  # Chinese has a term for each pair of characters.
    has_subject = query.chance_of("resume_subject") > query.chance_of("resume") or len(own_words) > least
    if not pick_up or has_subject or wanted.effort == "thorough":
        pool, ranking = find(view, query, wanted)
    offer = appraise(query, ranking, _kinship(view, pool, ranking, wanted), wanted.tokens, wanted.effort)
    offer = with_period(view, query, offer, wanted.tokens) if "time" not in wanted.without else offer
    in_vain = not offer.wanted and bool(pool.found_by) and bool(ranking.table or not pool.table)
    is_ranked = offer.wanted and not query.only_a_time
    updates = _updates(view, ranking) if is_ranked and "updates" not in wanted.without else []
    likely = {*said_in(view, query)["session_pk"].tolist()} if pick_up else set()
    about = _on_subject(ranking) if has_subject and pick_up and ranking.needed else []
    about = [pk for pk in about if not likely or pk in likely] or list(likely)
    ending = _last_ending(view, wanted.session_pk, about, wanted.tokens * 2 // 3) if pick_up else None
    last = ending.chunks if ending else []
    sources = {"updates": {chunk.pk for chunk in updates}, "last_session": {chunk.pk for chunk in last}}
    if is_ranked and wanted.effort != "sparing" and not ending and wants_outline(query, ranking):
        offer = outline(query, ranking, offer, wanted.tokens, thorough=wanted.effort == "thorough")
    found = with_replies_cut(offer.wanted, offer.clear, query, bool(wanted.last_exchange) and not offer.is_outline)
    found = found if offer.is_outline else list(with_subjects(found, offer.clear, ranking.table, query))
    chosen: dict[int, Chunk] = {}
    for chunk in (*last, *found[:1], *updates, *found[1:]):
        chosen.setdefault(chunk.pk, chunk)
    offer = replace(offer, wanted=view.quotable(once(list(chosen.values())), wanted.tokens))
    # Each history is searched and appraised alone, because term rarity, and so every score, is relative to one user.
    shared = {each.user_id: recall(each, query, wanted, pick_up=False) for each in view.shared if not ending}
    if shared:  # The users take turns, if there is not room for all. The ranking stays the user's own.
        lists = [[chunk._replace(shared_by=name) for chunk in each.offer.wanted] for name, each in shared.items()]
        offer = replace(offer, wanted=[chunk for turn in zip_longest(offer.wanted, *lists) for chunk in turn if chunk])
        in_vain = not offer.wanted and (in_vain or any(each.in_vain for each in shared.values()))
    return Recall(replace(pool, found_by=pool.found_by | sources), ranking, offer, ending, in_vain, shared)


def _kinship(view: View, pool: Pool, ranking: Ranking, wanted: Wanted) -> Column:
    """How like the best hits each candidate is, from 0 to 1. The rest of a list is more like them than the question."""
    kinship, pks = np.zeros(len(table := ranking.table)), table.pks
    is_chat = wanted.effort != "sparing" and ranking.reaches_back is None
    if view.scope and ranking.needed and is_chat and pool.common is not None:
        with view.stage("kinship"), view.optional("Some passages may be missing."):
            best = view.index.get_dense([pks[at] for at in best_few(ranking.relevance, _KIN_SOURCES)]).values()
            for hits in view.index.search([Search(unit(each - pool.common), view.scope, _KIN_HITS) for each in best]):
                if len(hits) == _KIN_HITS:
                    own, nearest, *_, least = sorted(hits.values(), reverse=True)
                    scores = np.minimum(table.scores(hits, least), nearest)
                    kinship = np.maximum(kinship, (scores - least) / max(own - least, 1e-6))
    return kinship


def _updates(view: View, ranking: Ranking) -> list[Chunk]:
    """What was said later about the best hits, so that an old value comes with its correction.

    A correction often has no word in common with the question, but it has some with the statement that it corrects.
    """
    with view.stage("updates"), view.optional("Later statements were not looked for."):
        sources = ranking.table.chunks(best_few(ranking.relevance, _SOURCES))
        return view.reader.chunks([pk for source in sources if (pk := _update_of(source, view))])
    return []


def _update_of(source: Chunk, view: View) -> int | None:
    if view.scope is None or not (words := terms(source.text)[:_MOST_TERMS]):
        return None
    after = replace(view.scope, author="user" if source.from_user else "other", since=source.said / 1e6 - 1e-3)
    (hits,) = view.index.search([Search(query_vector(words), after, _UPDATE_HITS)])
    found = view.reader.entries(hits.keys())[["pk", "speaker", "said", "session_pk", "seq"]].tolist()
    own = speaker_number(source.speaker)
    later = [pk for pk, speaker, *place in found if speaker == own and tuple(place) > source.place]
    if not later:
        return None
    among = Scope(after.user_pk, pks=later)
    alike = [Search(each, among, _UPDATE_HITS) for each in view.index.get_dense([source.pk]).values()]
    likeness = view.index.search(alike)[0] if alike else {}
    usual, whole = median(likeness.values() or [0.0]), max(hits.values())
    shares = {pk: hits[pk] / whole for pk in later}
    # With nothing to compare it with, as in a new history, each word counts the same.
    for only in view.reader.chunks(later) if len(later) == 1 else ():
        shares[only.pk] = max(shares[only.pk], len({*words} & {*terms(only.text)}) / len({*words}))

    def worth(pk: int) -> float:
        return min(shares[pk], _MOST_SHARE) + _LIKENESS_WEIGHT * (likeness.get(pk, usual) - usual)

    best: int = max(reversed(later), key=worth)
    return best if worth(best) >= _ENOUGH else None


def _last_ending(view: View, new_pk: int | None, about: list[int], room: int) -> Ending | None:
    """The end of the latest session with more than greetings in it; of the latest of those that the input is `about`.

    A project's own sessions go before those of none.
    """
    if (scope := view.scope) is None:
        return None

    def visible(session_pk: int, first_seq: int, last_seq: int) -> list[Chunk]:
        table = Table.of(view.reader, {c.pk for c in chunks.between(view.connection, session_pk, first_seq, last_seq)})
        return view.reader.chunks(table.within(scope).pks)

    among = [pk for pk in about if pk != new_pk]
    room = min(room, _MOST_TOKENS)
    latest = sessions.latest(view.connection, scope.user_pk, among or scope.sessions, _SESSIONS_TRIED, view.project)
    for session in latest:
        found = visible(session.pk, first := session.last_seq - _MESSAGES + 1, session.last_seq)
        said = found if session.messages > _MESSAGES else [chunk for chunk in found if chunk.from_user] or found
        if session.pk != new_pk and not all(is_pleasantry(chunk.text) for chunk in said):
            # A run of tool calls makes no sense without the request that set it off.
            asked = max(history.user_seqs(view.connection, session.pk, 1, session.last_seq), default=first)
            request = visible(session.pk, asked, asked) if asked < first else []
            return Ending(session, _within(request, room // 4) + _within(found, room))
    return None


def _on_subject(ranking: Ranking) -> list[int]:
    shares = np.bincount(ranking.table.session, ranking.shares())[ranking.table.session]
    return list({*ranking.table["session_pk"][shares >= _ON_SUBJECT * shares.max()].tolist()})


def _within(found: list[Chunk], room: int) -> list[Chunk]:
    """Newest first. The middle of a long message waits, so that one reply does not push out the request before it."""
    pks = {chunk.pk for chunk in found}
    ranked = sorted(found, key=lambda chunk: _MIDDLE_DELAY * ({chunk.pk - 1, chunk.pk + 1} <= pks) - chunk.seq)
    return ranked[: max(bisect_right([*accumulate(chunk.tokens for chunk in ranked)], room), 1)]
