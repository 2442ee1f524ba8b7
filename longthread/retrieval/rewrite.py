"""Rewrites an input into what to search for."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from longthread.language.dates import periods, without_dates
from longthread.language.entities import entities
from longthread.language.examples import InputKind, asking_terms
from longthread.language.frames import without_frames
from longthread.language.prose import is_pleasantry
from longthread.language.sentences import sentences, without_code
from longthread.language.terms import CJK, content_words, query_vector, terms
from longthread.models.embedding import Vectors
from longthread.models.llm import Llm, json_object
from longthread.models.probes import Probes
from longthread.records.base import storable
from longthread.records.context import Period
from longthread.records.messages import StoredMessage
from longthread.retrieval import cues

Nicknames = Callable[[Collection[str]], Mapping[str, str]]
"""Of the given names, it gives those that are a speaker's nickname, each with that speaker."""

_GIST_CHARS = 600
_EDGE_CHARS = 4000  # of a long input, only the two ends are read for the question
_MOST_QUERIES, _MOST_PERIODS, _MOST_ENTITIES = 3, 4, 8
_FOLLOW_UP_TERMS = 6
_SUBJECT_WEIGHT, _PASTED_WEIGHT, _ASKING_WEIGHT, _SPEAKER_WEIGHT = 0.8, 0.3, 0.3, 0.2
_PHRASING = 4  # a term that so many example questions have is phrasing
_WORD_OR_PAIR = re.compile(rf"[A-Za-z]+|(?=([{CJK}]{{2}}))")
_NAME_PART = re.compile(r"[^\W\d_\u3400-\u9fff]{2,}")

_LLM_INSTRUCTIONS = (
    "You write search queries over a user's past conversations. Given the recent turns and a new input, answer with "
    'JSON only: {"queries": [...]}, with one or two short queries that stand on their own, in the language of the '
    "input. Replace pronouns with what they refer to, and split a question that asks for several things."
)


@dataclass(frozen=True)
class QueryVectors:
    texts: Vectors
    """A row for each of the query's texts."""
    topic: Vectors
    probes: Probes


@dataclass(frozen=True)
class Query:
    gist: str
    """The part of the input that asks."""
    texts: tuple[str, ...]
    """For dense search. The first is the main one."""
    topic: str
    """The content words alone. Without the names and the phrasing, "countries" comes closer to "Bali"."""
    keywords: dict[int, float]
    periods: tuple[Period, ...]
    speakers: tuple[str, ...]
    entities: tuple[str, ...]
    subject: str | None
    now: datetime
    idle: bool
    """There is nothing to search for, as in "thanks" or "go on"."""
    only_a_time: bool = False
    """It asks what was said or done in a period, and names no subject."""
    kinds: Mapping[InputKind, float] = field(default_factory=lambda: {"fact": 1.0})
    """How likely each kind of input is. Until the input is embedded, it is taken for a question of fact."""
    vectors: QueryVectors | None = None
    """None when there is nothing to search for, or no model."""

    def chance_of(self, *kinds: InputKind) -> float:
        return sum(self.kinds.get(kind, 0.0) for kind in kinds)

    @property
    def leans_back(self) -> bool:
        """It follows up on the last exchange."""
        return self.subject is not None or self.chance_of("follow_up") > 0.5

    @property
    def story(self) -> float:
        """The chance that it asks how something went: for a summary, or for many things in their order."""
        return self.chance_of("overview") + self.chance_of("many") * bool(cues.WANTS_ORDER.search(self.gist))

    @property
    def broad(self) -> bool:
        """It asks for many things: a list, a sequence, a summary."""
        return self.chance_of("many", "overview") > 0.5 or self.story > 0.35


def rewrite(
    text: str, recent: Sequence[StoredMessage], now: datetime, speakers: Collection[str], called: Nicknames
) -> Query:
    """`recent` is the last few turns, newest first. `speakers` names all who speak in the history."""
    text = storable(text).strip()
    gist = _gist(text)
    subject = _subject(recent) if follows_up(gist) else None
    main = f"{subject} {gist}" if subject else gist
    mentioned = entities(main)[: 2 * _MOST_ENTITIES]
    spelt = _speakers(gist, mentioned, speakers, called) or _speakers(subject or "", mentioned, speakers, called)
    named = tuple(dict.fromkeys(spelt.values()))
    # A speaker's name mostly occurs in what others say to them, so it is a weak keyword and no entity.
    labels = set(terms(" ".join([*spelt, *named])))
    pasted = entities(text[:_EDGE_CHARS]) + entities(text[-_EDGE_CHARS:]) if gist != text else []
    keywords = (
        query_vector(terms(" ".join(pasted))[:40], _PASTED_WEIGHT)
        | query_vector(terms(subject or ""), _SUBJECT_WEIGHT)
        | query_vector(terms(gist), _ASKING_WEIGHT)
        | query_vector(terms(substance(gist)))
        | query_vector(labels, _SPEAKER_WEIGHT)
    )
    said = sentences(gist)
    questions = [sentence for sentence in said[::-1] if cues.ASKS.search(sentence) and len(terms(sentence)) > 1]
    apart = len(questions) > 1 or len(said) > 2  # one vector for several questions, or for much chatter, is a blur
    things = [entity for entity in mentioned if not labels.issuperset(terms(entity))]
    own = periods(gist, now, question=True)
    asks_of_past = any(each.start <= now for each in own) and not cues.STATES.search(gist)
    return Query(
        gist=gist,
        texts=(main, *(questions if apart and not subject else ()))[:_MOST_QUERIES],
        topic=" ".join(word for word in content_words(substance(main)) if not labels.issuperset(terms(word))) or main,
        keywords=keywords,
        periods=tuple(own or periods(subject or "", now, question=True))[:_MOST_PERIODS],
        speakers=named,
        entities=tuple(things[:_MOST_ENTITIES]),
        subject=subject,
        now=now,
        idle=is_pleasantry(gist),
        only_a_time=asks_of_past and not terms(cues.OF_TALK.sub(" ", without_dates(gist, now))),
    )


def stands_alone(query: Query) -> bool:
    """A pronoun made it look like a follow-up, but it is a full request with a subject of its own."""
    return _size(query.gist) > _FOLLOW_UP_TERMS / 2 and query.chance_of("advice", "many", "overview") > 0.7


def expand(query: Query, recent: Sequence[StoredMessage], llm: Llm) -> Query | None:
    """The query with the LLM's rewrites added, or None if it gave none."""
    turns = "\n".join(f"{turn.speaker}: {turn.text[:_GIST_CHARS]}" for turn in reversed(recent))

    def read(answer: str) -> list[str]:
        found = json_object(answer).get("queries")
        if not isinstance(found, list) or not found or not all(isinstance(q, str) and q.strip() for q in found):
            raise ValueError("no queries")
        return [storable(each)[:_GIST_CHARS] for each in found[:2]]

    prompt = f"Recent turns:\n{turns}\n\nNew input:\n{query.gist}"
    added = llm.attempt("rewrite", _LLM_INSTRUCTIONS, prompt, read, max_tokens=120, hurry=True)
    if added is None:
        return None
    keywords = query_vector(terms(" ".join(added)), _SUBJECT_WEIGHT) | query.keywords
    return replace(query, texts=tuple(dict.fromkeys([*query.texts, *added])), keywords=keywords)


def _gist(text: str) -> str:
    """A short input whole. Of a long one, its questions, since people put those before or after what they paste."""
    if len(text.encode()) <= _GIST_CHARS and text.count("\n") < 4:
        return text
    ends = text if len(text) <= 2 * _EDGE_CHARS else f"{text[:_EDGE_CHARS]}\n{text[-_EDGE_CHARS:]}"
    found = sentences(without_code(ends) if ends.count("```") % 2 == 0 else ends) or sentences(ends)
    edges = sorted({*range(len(found))[:3], *range(len(found))[-4:]})
    asking = [at for at in edges if cues.ASKS.search(found[at])]
    # "Why is that?" leans on the sentence before it.
    leaning = [at - 1 for at in asking if at and len(terms(found[at])) < 3]
    chosen = sorted({*asking, *leaning}) or edges
    return " ".join(found[at][-_GIST_CHARS // 2 :] for at in chosen)[-_GIST_CHARS:]


def substance(text: str) -> str:
    """Without the words of asking. In a short input, "book" or "list" may well be the very thing asked about."""
    rest = list(text)
    for found in _WORD_OR_PAIR.finditer(text):
        word = found[1] or found[0]
        if any(asking_terms()[term] >= _PHRASING for term in terms(word) if len(term) > 1):
            rest[found.start() : found.start() + len(word)] = " " * len(word)
    return "".join(rest) if len(terms("".join(rest))) >= 4 else text


def _size(gist: str) -> float:
    return len(terms(gist)) / (1 if gist.isascii() else 2.5)  # Chinese gives about five terms for two words


def follows_up(gist: str) -> bool:
    if cues.CHANGES_SUBJECT.search(gist):
        return False
    size = _size(gist)
    if cues.CONTINUES.search(gist):
        # "And my sister?" asks the same of another; "So what is my dentist called?" does not.
        return size <= (1.5 if cues.OWN_THING.search(gist) else _FOLLOW_UP_TERMS)
    pointer = cues.POINTS_BACK.search(gist)
    # A pronoun that follows a name or "my ..." in the same input has its referent there.
    if pointer and not entities(gist[: pointer.start()]) and not cues.OWN_THING.search(gist, 0, pointer.start()):
        return size <= _FOLLOW_UP_TERMS
    return size <= 1 and not entities(gist) and not cues.OWN_THING.search(gist)


def _subject(recent: Sequence[StoredMessage]) -> str | None:
    """The user's turns back to the last that stands on its own, and the names in the latest reply."""
    talk = [turn for turn in recent if turn.role in ("user", "assistant") and without_frames(turn.text)]
    said: list[str] = []
    for turn in talk:
        if turn.from_user and not is_pleasantry(gist := _gist(without_frames(turn.text))):
            said.insert(0, gist[-_GIST_CHARS // 2 :])
            if not follows_up(gist):
                break
    reply = talk[0].text[:_GIST_CHARS] if talk and not talk[0].from_user else ""
    known = " ".join(said).casefold()
    names = [name for name in entities(reply) if name not in known][:3] if said else [reply[: _GIST_CHARS // 2]]
    return " ".join([*said, *names]).strip() or None


def _speakers(text: str, mentioned: Collection[str], speakers: Collection[str], called: Nicknames) -> dict[str, str]:
    """The speakers whom a text names (in full, in part, or by a nickname), by the word that it uses for each."""
    # In a text that uses capitals, "will" and "mark" are not Will and Mark.
    words = {w.casefold() for w in _NAME_PART.findall(text) if text.islower() or not w.islower() or w in speakers}
    found = {}
    for name in speakers:
        parts = [part for part in _NAME_PART.findall(name.casefold()) if part in words and terms(part)]
        whole = [part for part in (name, name[1:]) if not name.isascii() and len(part) > 1 and part in text]
        found.update(dict.fromkeys([*parts, *whole][:1], name))
    unknown = [name for name in mentioned if name not in found and name in text.casefold()]
    return {**found, **called(unknown)} if unknown else found
