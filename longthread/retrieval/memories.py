"""Long-term memories in a context: the pinned ones always, instructions when they apply, the rest by relevance."""

import json
import weakref
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from longthread.language.embedding import Embedder, Vectors
from longthread.language.terms import query_vector, terms
from longthread.language.tokens import TokenCounter
from longthread.records.base import to_json
from longthread.records.context import ContextRequest
from longthread.records.memories import value_text
from longthread.retrieval.rewrite import Query
from longthread.retrieval.search import Reading
from longthread.retrieval.section import Section, framed
from longthread.store import memories
from longthread.store.memories import Stored
from longthread.store.vectors.index import Scope, Search

_FIRM_SHARE = 0.16
"""For the caller's memories and for instructions, under any plan: unlike a distilled fact, recall cannot stand in."""
_HITS = 40
_RELEVANT, _APPLIES = 2.5, 1.5
"""How far a memory's likeness to the input must stand above that of unrelated sentences, in standard deviations."""
_UNRELATED = (
    "The bus was ten minutes late.", "I keep the receipts in a drawer.", "Our neighbour repainted the fence.",
    "Copper conducts heat well.", "I would rather take the stairs.", "The committee meets in the annex.",
    "Always close the gate behind you.", "My umbrella is grey.", "The function returns an empty list.",
    "shelf height: 180 cm", "I once owned a stamp album.", "Tides follow the moon.",
    "楼下的灯坏了。", "我把收据放在抽屉里。", "这条河冬天会结冰。", "出门记得关窗。",
)  # fmt: skip
_unrelated_vectors: weakref.WeakKeyDictionary[Embedder, Vectors] = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class _Line:
    text: str
    stored: Stored | None = None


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

        rest = [line for line in self.lines if not is_quoted(line.stored)]
        return framed("memories", rest, _show, self.section.tokens, self.counter)[0]


class MemoryReader:
    def __init__(self, reading: Reading, request: ContextRequest, counter: TokenCounter) -> None:
        self._reading = reading
        self._user_pk = None if "memories" in request.without else reading.user_pk
        self._agent_id = request.agent_id
        self._counter = counter
        self._own_keys: set[str] = set()
        if self._user_pk is not None and request.agent_id is not None:
            self._own_keys = memories.private_keys(reading.connection, self._user_pk, request.agent_id)

    def pinned(self, room: int) -> Section:
        if self._user_pk is None:
            return Section()
        lines = self._lines(memories.pinned(self._reading.connection, self._user_pk, self._agent_id))
        section, taken = framed("memories", lines, _show, room, self._counter)
        if missing := [line.stored.memory.key for line in lines if line.stored and line not in taken]:
            keys = ", ".join(missing[:10]) + (", ..." if len(missing) > 10 else "")
            self._reading.notices.append(f"{len(missing)} pinned memories did not fit in the budget: {keys}.")
        return section

    def relevant(self, query: Query, vectors: Vectors | None, room: int, share: int) -> Relevant:
        """`share` is for the profile and the distilled facts."""
        if self._user_pk is None:
            return Relevant(Section(), [], self._counter)
        connection = self._reading.connection
        scores: dict[int, float] = {}
        with self._reading.optional("Memories were not searched."):
            scores = self._scores(self._user_pk, query, vectors)
        best_first = lambda each: -scores.get(each.point, 0.0)  # noqa: E731
        points = [point for point, score in scores.items() if score >= _RELEVANT]
        found = memories.by_points(connection, self._user_pk, self._agent_id, points) if points else []
        found = sorted((each for each in found if _holds(each, query)), key=best_first)
        rules = sorted(memories.instructions(connection, self._user_pk, self._agent_id), key=best_first)
        always = [rule for rule in rules if rule.applies_when is None]
        applying = [rule for rule in rules if rule.applies_when and scores.get(rule.point, 0.0) >= _APPLIES]
        written = [each for each in found if each.memory.origin == "written"]
        firm = self._lines(list(_alternating(written, always, applying[: 2 + room // 4000])))
        kept, lines = framed("memories", firm, _show, int(room * _FIRM_SHARE), self._counter)
        facts = self._lines([each for each in found if each.memory.origin != "written"])
        more = [*self._profile(self._user_pk), *facts]
        limit = min(kept.tokens + share, room // 4)
        section, lines = framed("memories", [*lines, *more], _show, limit, self._counter) if more else (kept, lines)
        return Relevant(section, lines, self._counter)

    def _scores(self, user_pk: int, query: Query, vectors: Vectors | None) -> dict[int, float]:
        scopes = [Scope(user_pk, role=shelf, author="memory") for shelf in ("written", "instruction", "distilled")]
        keywords = query_vector(term for term in terms(query.texts[0]) if len(term) > 1)
        hits = self._reading.index.search([Search(keywords, each, _HITS) for each in scopes]) if keywords else []
        matched = {point: score for found in hits for point, score in found.items()}
        # A shared word is enough if it is the best match there is, or close to it.
        scores = {point: 2 * _RELEVANT * score / max(matched.values()) for point, score in matched.items()}
        if vectors is None:
            return scores
        hits = self._reading.index.search([Search(vectors[0], each, _HITS) for each in scopes])
        if alike := {point: score for found in hits for point, score in found.items()}:
            chance = _unrelated(self._reading.embedder) @ vectors[0]
            mean, spread = float(chance.mean()), max(float(chance.std()), 0.02)
            for point, score in alike.items():
                by_meaning = (score - mean) / spread
                scores[point] = (
                    max(scores.get(point, 0.0), by_meaning) + min(scores.get(point, 0.0), by_meaning, 1) / 10
                )
        return scores

    def _profile(self, user_pk: int) -> list[_Line]:
        row = memories.get_profile(self._reading.connection, user_pk)
        known = {name: value for name, value in json.loads(row.value or "{}").items() if value} if row else {}
        if row and row.method != "llm":  # its lists repeat memories that come in by themselves
            known = {name: value for name, value in known.items() if name not in ("preferences", "instructions")}
        known = {name: value for name, value in known.items() if name not in self._own_keys}
        return [_Line(f"Profile: {to_json(known)}")] if known else []

    def _lines(self, found: Sequence[Stored]) -> list[_Line]:
        visible = (each for each in found if each.memory.agent_id or each.memory.key not in self._own_keys)
        return [_Line(_text(each), each) for each in visible]


def _unrelated(embedder: Embedder) -> Vectors:
    """Every model has its own idea of a high cosine. These sentences show what chance looks like."""
    if embedder not in _unrelated_vectors:
        _unrelated_vectors[embedder] = embedder.embed(_UNRELATED)
    return _unrelated_vectors[embedder]


def _holds(stored: Stored, query: Query) -> bool:
    """Current and not brought in another way; or replaced since, but true at a time that the input names."""
    memory = stored.memory
    if memory.valid_to is None:
        return not memory.pinned and memory.kind != "instruction"
    past = (period for period in query.periods if period.end <= query.now)
    return any(memory.valid_from < period.end and period.start < memory.valid_to for period in past)


def _alternating(*groups: Sequence[Stored]) -> Iterator[Stored]:
    return (group[at] for at in range(max(map(len, groups))) for group in groups if at < len(group))


def _text(stored: Stored) -> str:
    memory = stored.memory
    days = f"{memory.valid_from:%Y-%m-%d}" + (f" to {memory.valid_to:%Y-%m-%d}" if memory.valid_to else "")
    value = value_text(memory.value).replace("\n", "\n  ")
    if memory.origin == "written":
        return f"{days} {memory.key}: {value}"
    return f'{days} {stored.speaker} said: "{value}"' if memory.origin == "quoted" else f"{days} {memory.kind}: {value}"


def _show(lines: list[_Line]) -> str:
    """In date order, so that an update follows what it updates."""
    dated = sorted(lines, key=lambda line: (1, line.stored.memory.valid_from, line.stored.pk) if line.stored else (0,))
    return "\n".join(line.text for line in dated)
