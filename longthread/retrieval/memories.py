"""Long-term memories in a context: the pinned ones always, instructions when they apply, the rest by relevance."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from longthread.index.vectors import Scope, Search
from longthread.language.facts.constraints import bearing_on
from longthread.language.facts.weights import fitted_for
from longthread.language.frames import escaped, indented
from longthread.language.terms import query_vector, terms
from longthread.language.tokens import TokenCounter
from longthread.models.embedding import Vectors
from longthread.records.base import to_json
from longthread.records.context import ContextRequest
from longthread.records.memories import value_text
from longthread.retrieval import later_words
from longthread.retrieval.candidates import QueryVectors
from longthread.retrieval.quoting import whose
from longthread.retrieval.rewrite import Query
from longthread.retrieval.search import UserAccess
from longthread.retrieval.section import Section, framed
from longthread.retrieval.sight import MemorySight, memory_sight
from longthread.store import memories, revisions
from longthread.store.database import in_batches
from longthread.store.memories import Stored
from longthread.store.profiles import get_profile
from longthread.store.revisions import Later

_FIRM_SHARE = 0.16
"""For the caller's memories and for instructions, under any plan: unlike a distilled fact, recall cannot stand in."""
_HITS = 40
_SEARCH_GROUPS = ("written", "instruction", "distilled")
# How far a memory's likeness to the input must stand above that of unrelated sentences, in standard deviations.
# benchmarks/memory_relevance.py measures the trade. A distilled fact needs more than a written one, because recall
# can bring its message anyway.
_RELEVANT = {"written": 1.0, "distilled": 1.5}
_APPLIES = 1.0
# This much more, for an input that surely needs nothing about the user. Of distilled facts, only constraints get there.
_IF_GENERAL = {"written": 1.0, "distilled": 3.9}
_MOST_FACTS = 8
_BEST_KEYWORD_MATCH = 5.0
_CONSTRAINT, _MOST_CONSTRAINTS = 5.5, 6


@dataclass(frozen=True)
class _Line:
    text: str
    stored: Stored | None = None
    later: Sequence[Later] = ()


@dataclass(frozen=True)
class Relevant:
    section: Section
    lines: Sequence[_Line]
    counter: TokenCounter

    def without_quoted(self, shown: Mapping[int, str]) -> Section:
        """The section, less the distilled facts that are in `shown`: what the context holds of each message."""

        def is_quoted(stored: Stored | None) -> bool:
            if stored is None or stored.memory.origin != "quoted" or stored.memory.kind == "instruction":
                return False
            return stored.memory.value in shown.get(stored.message_pk or 0, "")

        rest = [line for line in self.lines if line.later or not is_quoted(line.stored)]
        if len(rest) == len(self.lines):
            return self.section
        return framed("memories", rest, _show, self.section.tokens, self.counter)[0]


@dataclass(frozen=True)
class Known:
    """What a prompt shows already: memories and whole messages by their keys, and all of its text."""

    memories: Collection[int] = ()
    messages: Collection[int] = ()
    text: str = ""

    def has_words_of(self, stored: Stored) -> bool:
        """The message that it was distilled from, unless the caller has corrected it since."""
        return stored.message_pk in self.messages and stored.memory.origin != "written"


class MemoryReader:
    def __init__(
        self, access: UserAccess, request: ContextRequest, counter: TokenCounter, known: Known | None = None
    ) -> None:
        self._known = known or Known()
        self._offered: list[_Line] = []
        self._groups: dict[int, str] = {}  # for each point that was found, the search group that it is in
        self._access = access
        self._user_pk = None if "memories" in request.without else access.user_pk
        self._agent_id = request.agent_id
        self._counter = counter
        shared = request.model_copy(update={"agent_id": None})
        self._lenders = [MemoryReader(lender, shared, counter) for lender in access.of_lenders()]
        self._own_keys: set[str] = set()
        if self._user_pk is not None and request.agent_id is not None:
            self._own_keys = memories.private_keys(access.connection, self._user_pk, request.agent_id)
        self._project_keys: set[str] = set()
        self._sight = MemorySight()
        if self._user_pk is not None:
            self._sight = memory_sight(access.connection, self._user_pk, access.project, request.filters.metadata)
            if access.project:
                self._project_keys = memories.project_keys(
                    access.connection, self._user_pk, request.agent_id, access.project
                )

    def pinned(self, room: int) -> Section:
        if self._user_pk is None:
            return Section()
        found = memories.pinned(self._access.connection, self._user_pk, self._agent_id)
        # A value that the prompt shows is never left there without the one that replaced it.
        changed = memories.successors(self._access.connection, self._user_pk, self._known.memories)
        lines = self._lines(found + [each for each in changed if not each.memory.pinned])
        section, taken = framed("memories", lines, _show, room, self._counter)
        self._report_missing("pinned", lines, taken)
        return section

    def relevant(self, query: Query, vectors: QueryVectors | None, room: int, share: int) -> Relevant:
        """`share` is for the profile and the distilled facts."""
        borrowed = [line for lender in self._lenders for line in lender._to_lend(query, vectors)]
        if self._user_pk is None:
            return Relevant(*framed("memories", borrowed, _show, int(room * _FIRM_SHARE), self._counter), self._counter)
        scores: dict[int, float] = {}
        with self._access.optional("Memories were not searched."):
            scores = {} if query.idle else self._scores(self._user_pk, query, vectors)
        found = self._bearing(self._user_pk, query, scores)
        rules = self._instructions(self._user_pk, scores, most_applying := 2 + room // 4000)
        always = [rule for rule in rules if rule.applies_when is None]
        applying = [rule for rule in rules if rule.applies_when]
        written = [each for each in found if each.memory.origin == "written"]
        firm = self._lines(list(_alternating(written, always, applying[:most_applying])))
        kept, lines = framed("memories", firm + borrowed, _show, int(room * _FIRM_SHARE), self._counter)
        facts = self._lines([each for each in found if each.memory.origin != "written"])
        facts = facts if query.broad else facts[:_MOST_FACTS]
        more = [*(self._profile(self._user_pk) if query.chance_of("general") < 0.5 else ()), *facts]
        limit = min(kept.tokens + share, room // 4)
        section, lines = framed("memories", [*lines, *more], _show, limit, self._counter) if more else (kept, lines)
        self._report_missing("relevant", firm, lines)
        return Relevant(section, lines, self._counter)

    def _bearing(self, user_pk: int, query: Query, scores: Mapping[int, float]) -> list[Stored]:
        """Best first. Distilled facts are read only until there are enough."""
        least = {origin: _least(origin, query) for origin in _RELEVANT}

        def read(points: Sequence[int]) -> list[Stored]:
            found = memories.by_points(self._access.connection, user_pk, self._agent_id, points) if points else []
            return [each for each in found if _holds(each, query) and scores[each.point] >= least[_origin(each)]]

        by_group = defaultdict(list)
        for point in sorted(scores, key=lambda point: (-scores[point], point)):
            if scores[point] >= least.get(self._groups[point], min(least.values())):
                by_group[self._groups[point]].append(point)
        # An instruction that holds now comes in another way.
        found, facts = read(by_group["written"] + (by_group["instruction"] if query.periods else [])), 0
        for points in in_batches(by_group["distilled"], _HITS if query.broad else _MOST_FACTS + 2):
            found += (more := read(points))
            if (facts := facts + len(self._new(more))) >= _MOST_FACTS and not query.broad:
                break
        return sorted(found, key=lambda each: (-scores[each.point], each.pk))

    def _instructions(self, user_pk: int, scores: Mapping[int, float], most_applying: int) -> list[Stored]:
        """Best first: all that have no condition, and at least so many of those whose condition is met."""
        close = [point for point in scores if scores[point] >= _APPLIES and self._groups[point] == "instruction"]
        close.sort(key=scores.__getitem__, reverse=True)
        connection, project = self._access.connection, self._access.project
        least = min(map(scores.__getitem__, close[: most_applying + 4]), default=0.0)  # of a tie, the newest counts
        for points in ([point for point in close if scores[point] >= least], close):
            rules = memories.instructions(connection, user_pk, self._agent_id, points, project)
            if len(points) == len(close) or sum(bool(rule.applies_when) for rule in rules) >= most_applying:
                break
        return sorted(rules, key=lambda each: -scores.get(each.point, 0.0))

    def _to_lend(self, query: Query, vectors: QueryVectors | None) -> list[_Line]:
        """The written memories that bear on the input. What was distilled is about this user, and so is not lent."""
        if self._user_pk is None or query.idle:
            return []
        scores: dict[int, float] = {}
        with self._access.optional("Shared memories were not searched."):
            scores = self._scores(self._user_pk, query, vectors)
        least = _least("written", query)
        found = memories.by_points(
            self._access.connection, self._user_pk, None, [p for p in scores if scores[p] >= least]
        )
        lent = [
            each for each in found if each.message_pk is None and not each.memory.valid_to and self._is_visible(each)
        ]
        lent.sort(key=lambda each: -scores[each.point])
        return [_Line(_text(each, bool(self._access.project), self._access.user_id), each) for each in lent]

    def among(self, text: str) -> tuple[list[Stored], bool]:
        """Which of the memories that were read have come to stand in `text`, and whether the profile has."""
        lines = [line for line in self._offered if escaped(line.text) in text]
        return [line.stored for line in lines if line.stored], any(line.stored is None for line in lines)

    def _report_missing(self, which: str, wanted: Sequence[_Line], taken: Sequence[_Line]) -> None:
        """Only the caller's own memories: what was distilled is still in the history."""
        shown = {line.stored.pk for line in taken if line.stored}
        left_out = [line.stored.memory for line in wanted if line.stored and line.stored.pk not in shown]
        if keys := [memory.key for memory in left_out if memory.origin == "written" or memory.pinned]:
            named = ", ".join(keys[:10]) + (", ..." if len(keys) > 10 else "")
            self._access.notices.append(f"{len(keys)} {which} memories did not fit in the budget: {named}.")

    def _search(self, user_pk: int, vector: dict[int, float] | Vectors) -> dict[int, float]:
        connection, index = self._access.connection, self._access.index
        scopes = [Scope(user_pk, role=group, author="memory", pks=self._sight.points) for group in _SEARCH_GROUPS]
        hits = index.search([Search(vector, scope, _HITS) for scope in scopes])
        for scope, found in zip(scopes, hits, strict=True):
            # Replaced values, expired ones and other agents' stay in the index, where they can fill a whole page.
            if (
                len(found) == _HITS
                and len(memories.current_points(connection, user_pk, self._agent_id, found)) < _HITS // 2
                and (current := memories.current_points(connection, user_pk, self._agent_id))
            ):
                in_sight = current if scope.pks is None else set(current).intersection(scope.pks)
                found.update(index.search([Search(vector, replace(scope, pks=in_sight), _HITS)])[0])
            self._groups.update(dict.fromkeys(found, scope.role or ""))
        return {point: score for found in hits for point, score in found.items()}

    def _scores(self, user_pk: int, query: Query, vectors: QueryVectors | None) -> dict[int, float]:
        keywords = query_vector(term for term in terms(query.texts[0]) if len(term) > 1)
        matched = self._search(user_pk, keywords) if keywords else {}
        # A shared word is enough if it is the best match there is, or close to it.
        best = max(matched.values(), default=0.0) or 1.0
        scores = {point: _BEST_KEYWORD_MATCH * score / best for point, score in matched.items()}
        if vectors is None:
            return scores
        if alike := self._search(user_pk, vectors.texts[0]):
            mean, spread = vectors.probes.chance(vectors.texts[0])
            for point, score in alike.items():
                by_meaning = (score - mean) / spread
                scores[point] = (
                    max(scores.get(point, 0.0), by_meaning) + min(scores.get(point, 0.0), by_meaning, 1) / 10
                )
        for direction, least in bearing_on(vectors.texts[0]) if fitted_for(self._access.embedder.name) else ():
            found = self._search(user_pk, direction)
            for point in sorted(found, key=found.__getitem__, reverse=True)[:_MOST_CONSTRAINTS]:
                if found[point] >= least:
                    scores[point] = max(scores.get(point, 0.0), _CONSTRAINT)
        return scores

    def _profile(self, user_pk: int) -> list[_Line]:
        row = get_profile(self._access.connection, user_pk)
        known = {name: value for name, value in json.loads(row.value or "{}").items() if value} if row else {}
        if row and row.method != "llm":  # its lists repeat memories that come in by themselves
            known = {name: value for name, value in known.items() if name not in ("preferences", "instructions")}
        known = {name: value for name, value in known.items() if name not in self._own_keys | self._project_keys}
        values = [value for value in known.values() if isinstance(value, str)]
        doubts = later_words.on_values(self._access.connection, user_pk, values)
        line = _Line(f"Profile: {to_json(known)}", later=doubts)
        lines = [line] if known and escaped(line.text) not in self._known.text else []
        self._offered += lines
        return lines

    def _is_visible(self, stored: Stored) -> bool:
        """An agent's own value of a key hides the shared one, and a project's own hides that of no project."""
        memory = stored.memory
        outranked = not memory.agent_id and (
            memory.key in self._own_keys or (not memory.project and memory.key in self._project_keys)
        )
        return self._sight.admits(stored) and not outranked

    def _new(self, found: Sequence[Stored]) -> list[Stored]:
        visible = filter(self._is_visible, found)
        known = {*self._known.memories, *(line.stored.pk for line in self._offered if line.stored)}
        return [each for each in visible if each.pk not in known and not self._known.has_words_of(each)]

    def _lines(self, found: Sequence[Stored]) -> list[_Line]:
        new = self._new(found)
        later = {each.pk: each.later for each in revisions.of_memories(self._access.connection, [e.pk for e in new])}
        lines = [_Line(_text(each, bool(self._access.project)), each, later.get(each.pk, ())) for each in new]
        self._offered += lines
        return lines


def _least(origin: str, query: Query) -> float:
    return _RELEVANT[origin] + _IF_GENERAL[origin] * query.chance_of("general") ** 2


def _origin(stored: Stored) -> str:
    return "written" if stored.memory.origin == "written" else "distilled"


def _holds(stored: Stored, query: Query) -> bool:
    """Current and not brought in another way; or replaced since, but true at a time that the input names."""
    memory = stored.memory
    if memory.valid_to is None:
        return not memory.pinned and memory.kind != "instruction"
    past = (period for period in query.periods if period.end <= query.now)
    return any(memory.valid_from < period.end and period.start < memory.valid_to for period in past)


def _alternating(*groups: Sequence[Stored]) -> Iterator[Stored]:
    return (group[at] for at in range(max(map(len, groups))) for group in groups if at < len(group))


def _text(stored: Stored, in_project: bool, lender: str | None = None) -> str:
    """A context that sees all projects says in which one a memory holds."""
    memory = stored.memory
    days = f"{memory.valid_from:%Y-%m-%d}" + (f" to {memory.valid_to:%Y-%m-%d}" if memory.valid_to else "")
    value = indented(value_text(memory.value))
    days += f" (in {to_json(memory.project)})" if memory.project and not in_project else ""
    days += whose(lender)
    if memory.origin == "written":
        return f"{days} {memory.key}: {value}"
    return f'{days} {stored.speaker} said: "{value}"' if memory.origin == "quoted" else f"{days} {memory.kind}: {value}"


def _show(lines: list[_Line]) -> str:
    """In date order, so that an update follows what it updates."""
    dated = sorted(lines, key=lambda line: (1, line.stored.memory.valid_from, line.stored.pk) if line.stored else (0,))
    shown, beside = [], "\n".join(line.text for line in dated)
    for line in dated:
        shown.append(line.text + later_words.note(line.later, beside))
        beside += shown[-1] if line.later else ""
    return "\n".join(shown)
