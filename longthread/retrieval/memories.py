"""Long-term memories in a context: the pinned ones always, instructions when they apply, the rest by relevance."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from importlib.resources import files
from io import BytesIO
from itertools import chain, islice, zip_longest

import numpy as np

from longthread.index.vectors import Dense, Hits, Scope, Search, Sparse
from longthread.language.frames import indented
from longthread.language.terms import query_vector, terms
from longthread.language.tokens import TokenCounter
from longthread.memory.profiles import profile_values
from longthread.models.embedding import Vectors
from longthread.records.base import to_json
from longthread.records.memories import Memory, value_text
from longthread.retrieval.quoting import whose
from longthread.retrieval.rewrite import Query
from longthread.retrieval.section import Known, Line, Section, digest, framed
from longthread.retrieval.view import View
from longthread.store import memories
from longthread.store.chunks import ORDINAL_BITS
from longthread.store.database import in_batches
from longthread.store.memories import Stored

_HITS = 40
_GROUPS = ("written", "instruction", "distilled")
# A memory's score is how far its likeness to the input stands above that of unrelated sentences, in standard
# deviations, plus up to `_SHARED_WORDS`. benchmarks/memory_relevance.py measures the trade. A distilled fact needs more
# than a written one, because recall can bring its message anyway.
_RELEVANT, _SHARED_WORDS = {"written": 1.0, "instruction": 1.0, "distilled": 2.5}, 2.0
# It needs this much more for an input that surely needs nothing about the user. Of facts, only constraints get there.
_IF_GENERAL = {"written": 1.0, "instruction": 0.0, "distilled": 2.9}
# Among many memories some score well by chance. So one must also lead the twentieth, unless it is plainly relevant.
_CROWD, _LEAD, _PLAIN = 20, 0.75, 4.0
_MOST_FACTS = 8
_CONSTRAINT, _MOST_CONSTRAINTS = 5.5, 6
_MOST_KINDS, _LEAST_LOG_ODDS = 2, 0.8
_WEIGHTS = dict(np.load(BytesIO((files(__package__) / "constraints.npz").read_bytes())))


@dataclass(frozen=True)
class MemoryReader:
    view: View
    known: Known
    counter: TokenCounter
    shared_by: str | None = None
    _offered: set[int] = field(default_factory=set)

    def pinned(self, room: int) -> Section:
        connection, user_pk = self.view.connection, self.view.user_pk or 0
        # A value that the prompt shows is never left there without the one that replaced it.
        shown = [int(key) for key in self.known.keys("memory") if key.isdecimal() and len(key) < 12]
        changed = memories.successors(connection, user_pk, shown)
        lines = self._lines(memories.pinned(connection, user_pk, self.view.agent_id) + changed)
        return self._reported(framed("memories", lines, room, self.counter), lines, "pinned")

    def standing(self) -> list[Line]:
        """Return all pinned memories, and then all instructions, the latest first."""
        owner = self.view.connection, self.view.user_pk or 0, self.view.agent_id
        return self._lines(memories.pinned(*owner) + memories.all_instructions(*owner))

    def relevant(self, query: Query, notes: list[Line], firm: int, rest: int) -> Section:
        """The caller's memories and the instructions get `firm` tokens, since recall cannot stand in for them.

        The profile and the distilled facts get `rest`.
        """
        view, found, user_pk = self.view, self._search(query), self.view.user_pk or 0
        rules = memories.instructions(view.connection, user_pk, view.agent_id, found["instruction"], view.project)
        rules.sort(key=lambda each: -found["instruction"].get(each.point, 0.0))
        applying = islice((rule for rule in self._new(rules) if rule.applies_when), 2 + firm // 640)
        # An instruction that held at a time that the input names is a fact about the past.
        written = self._holding(found["written"] | (found["instruction"] if query.periods else {}), query)
        in_turns = chain(*zip_longest(written, (rule for rule in rules if not rule.applies_when), applying))
        wanted = [*notes, *self._lines(list(filter(None, in_turns)))]
        for other in view.shared:  # What was distilled is about that user, and is not shared.
            theirs = replace(self, view=other, shared_by=other.user_id)
            held = theirs._holding(theirs._search(query)["written"], query)
            wanted += theirs._lines([each for each in held if each.message_pk is None and not each.memory.valid_to])
        section = self._reported(framed("memories", wanted, firm, self.counter), wanted, "relevant")
        if not rest:
            return section
        facts = self._lines(list(islice(self._holding(found["distilled"], query), _MOST_FACTS)))
        more = [*(self._profile() if query.chance_of("general") < 0.5 else ()), *facts]
        return framed("memories", [*section.lines, *more], section.tokens + rest, self.counter) if more else section

    def _holding(self, hits: Hits, query: Query) -> Iterator[Stored]:
        """The memories behind these hits that hold now, or held at a time that the input names. Best first."""
        past = [period for period in query.periods if period.end <= query.now]
        for points in in_batches(sorted(hits, key=lambda point: (-hits[point], point)), _MOST_FACTS + 2):
            found = memories.by_points(self.view.connection, self.view.user_pk or 0, self.view.agent_id, points)
            for each in sorted(self._new(found), key=lambda each: (-hits[each.point], each.pk)):
                memory = each.memory
                if memory.valid_to is None:
                    if self.shared_by or not (memory.pinned or memory.kind == "instruction"):
                        yield each
                elif any(memory.valid_from < period.end and period.start < memory.valid_to for period in past):
                    yield each

    def _search(self, query: Query) -> dict[str, Hits]:
        """For each group of memories, the points of those that bear on the input, with their scores."""
        found: dict[str, Hits] = {group: {} for group in _GROUPS}
        with self.view.optional("Memories were not searched."):
            for group, scores in self._scores(query).items() if not query.idle else ():
                least = _RELEVANT[group] + _IF_GENERAL[group] * query.chance_of("general") ** 2
                if query.vectors and len(scores) >= _CROWD:
                    least = max(least, min(sorted(scores.values())[-_CROWD] + _LEAD, _PLAIN))
                found[group] = {point: score for point, score in scores.items() if score >= least}
        return found

    def _scores(self, query: Query) -> dict[str, Hits]:
        matched = self._hits(query_vector(term for term in terms(query.topic) if len(term) > 1), 0.0)
        scale = _SHARED_WORDS / (max(max(hits.values(), default=0.0) for hits in matched.values()) or 1.0)
        scores = {group: {point: score * scale for point, score in hits.items()} for group, hits in matched.items()}
        if (vectors := query.vectors) is None:
            return scores
        mean, spread = vectors.probes.chance(vectors.texts[0])
        for group, hits in self._hits(vectors.texts[0], mean).items():
            for point, score in hits.items():
                scores[group][point] = scores[group].get(point, 0.0) + (score - mean) / spread
        for direction, least in _constraints_on(vectors.texts[0], self.view.embedder.name):
            found = [(s, group, p) for group, hits in self._hits(direction, least).items() for p, s in hits.items()]
            for _, group, point in sorted(found, reverse=True)[:_MOST_CONSTRAINTS]:
                scores[group][point] = max(scores[group].get(point, 0.0), _CONSTRAINT)
        return scores

    def _hits(self, vector: Dense | Sparse, least: float) -> dict[str, Hits]:
        """The best visible points of each group, which is searched apart so that it cannot crowd out the others."""
        view, user_pk = self.view, self.view.user_pk or 0
        found: dict[str, Hits] = {group: {} for group in _GROUPS}
        waiting, limit = list(_GROUPS) if len(vector) and user_pk else [], _HITS
        while waiting:
            searches = [Search(vector, Scope(user_pk, role=group, author="memory"), limit) for group in waiting]
            for group, page in zip(list(waiting), view.index.search(searches), strict=True):
                hits = [point for point, score in page.items() if score >= least]
                visible = view.memory_keys([point >> ORDINAL_BITS for point in hits], searched=True)
                current = points = [point for point in hits if point >> ORDINAL_BITS in visible]
                # Replaced values, expired ones, and those of other agents and projects can fill a whole page.
                if len(hits) >= _HITS:
                    current = memories.current_points(view.connection, user_pk, view.agent_id, points)
                found[group] |= {point: page[point] for point in (points if limit == _HITS else current)}
                if len(hits) < limit or len(current) >= _CROWD:
                    waiting.remove(group)
            limit *= 8
        return found

    def _profile(self) -> list[Line]:
        view = self.view
        admits = view.memories if view.filters.metadata else None
        known = profile_values(view.connection, view.user_pk, view.project or "", view.agent_id, admits)
        text = self.view.masked(to_json(known))
        is_new = known and not self.known.has("profile", digest(text))
        return [Line("profile", digest(text), "Profile: ", text, (0,))] if is_new else []

    def _new(self, found: Sequence[Stored]) -> list[Stored]:
        """Those that are visible, and that neither this context nor the prompt has, as such or in their message."""
        return [
            each
            for each in self.view.memories(found)
            if each.pk not in self._offered and not self.known.has("memory", each.pk)
            if each.memory.origin == "written" or each.message_pk not in self.known.messages
        ]

    def _lines(self, found: Sequence[Stored]) -> list[Line]:
        """Lines go in date order, so that an update follows what it updates."""
        new = {each.pk: each for each in self._new(found)}
        self._offered.update(new)
        later, lines = self.view.later_words(new), []
        for pk, each in new.items():
            value = indented(self.view.masked(value_text(each.memory.value)))
            text, place = f'"{value}"' if each.memory.origin == "quoted" else value, (1, each.memory.valid_from, pk)
            line = Line("memory", str(pk), self._label(each), text, place, later=later.get(pk, ()), stored=each)
            lines.append(replace(line, shared_by=self.shared_by) if self.shared_by else line)
        return lines

    def _label(self, stored: Stored) -> str:
        """A context that sees all projects says in which one a memory holds."""
        memory = stored.memory
        days = " to ".join(self.view.day(moment) for moment in (memory.valid_from, memory.valid_to) if moment)
        days += f" (in {to_json(memory.project)})" if memory.project and not self.view.project else ""
        what = {"written": self.view.masked(memory.key), "quoted": f"{stored.speaker} said"}
        what |= {"written": f"{stored.speaker}'s {memory.kind}, as reviewed"} if stored.message_pk else {}
        return f"{days}{whose(self.shared_by)} {what.get(memory.origin, memory.kind)}: "

    def _reported(self, section: Section, wanted: Sequence[Line], which: str) -> Section:
        """Say what did not fit. Only the caller's own memories are named, since a distilled one has no telling key."""
        shown = {line.key for line in section.lines}
        left_out = [line.stored.memory for line in wanted if line.stored and line.key not in shown]
        if keys := [self.view.masked(each.key) for each in left_out if not each.source]:
            named = ", ".join(keys[:10]) + (", ..." if len(keys) > 10 else "")
            self.view.notices.append(f"{len(keys)} {which} memories did not fit in the budget: {named}.")
        if reviewed := sum(bool(each.source) and (each.pinned or each.origin == "written") for each in left_out):
            self.view.notices.append(f"{reviewed} pinned or confirmed memories did not fit in the budget.")
        if rules := sum(each.kind == "instruction" for each in left_out):
            self.view.notices.append(f"{rules} standing instructions did not fit in the budget.")
        return section


def without_quoted(section: Section, shown: str, counter: TokenCounter) -> Section:
    """The section, less the distilled facts whose words are in `shown`, the rest of the context."""

    def is_quoted(memory: Memory) -> bool:
        return memory.origin == "quoted" and memory.kind != "instruction" and memory.value in shown

    rest = [line for line in section.lines if line.later or not (line.stored and is_quoted(line.stored.memory))]
    return section if len(rest) == len(section.lines) else framed("memories", rest, section.tokens, counter)


def _constraints_on(request: Vectors, model: str) -> Iterator[tuple[Vectors, float]]:
    """Some memories bear on a request with no word in common, as an allergy does on "What shall I cook?".

    For each such kind this gives a vector to search with, and the least cosine. benchmarks/fit_constraints.py fits them
    to one embedding model.
    """
    if model == str(_WEIGHTS["model"]):
        log_odds = request @ _WEIGHTS["requests"][:-1] + _WEIGHTS["requests"][-1]
        for kind in np.argsort(-log_odds)[:_MOST_KINDS]:
            if log_odds[kind] >= _LEAST_LOG_ODDS:
                layer = _WEIGHTS["constraints"][:, kind] / np.linalg.norm(_WEIGHTS["constraints"][:-1, kind])
                yield layer[:-1], float(-layer[-1])
