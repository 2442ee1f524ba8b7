"""The one finder of a subject, for hiding it and for erasing it.

A request to forget outlives its message, so a subject is kept as hashes of its words, and is matched by those.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from longthread.language.entities import is_ordinary
from longthread.language.prose import Trait, traits
from longthread.language.sentences import sentence_spans, sentences
from longthread.language.terms import CJK, content_words, term_id, term_spans, terms
from longthread.memory.changes import topic_named, topics
from longthread.memory.clauses import clauses
from longthread.memory.grammar import is_chinese
from longthread.memory.reading import is_personal, kind_of
from longthread.records.base import storable
from longthread.records.hidden import Subject
from longthread.records.messages import StoredMessage, argument_spans
from longthread.records.native import ANTHROPIC, RESPONSES
from longthread.store import history, sessions
from longthread.store.database import Database
from longthread.store.hidden import Place
from longthread.store.memories import Stored

REPLY_REACH = 4
"""A reply that repeats something lies within this many messages of what it answers."""
_PAGE, _NEAR_CHARS = 256, 40
_REASONING = ("reasoning", "reasoning_content", "reasoning_details", ANTHROPIC, RESPONSES)

_FRAMING = re.compile(
    r"^(?:please )?(?:forget )?(?:(?:(?:every|any)thing|all|what)(?: (?:that )?(?:i|we|you)(?: \w+){1,3}?)? )?"
    r"(?:about|regarding|related to|the fact that) |^(?:请?忘[掉记]|我\w{0,4}说过?的)?(?:所有|一切)?(?:关于|有关)"
    r"|(?:的|这件)(?:事情?|一切|信息|内容|东西)$| (?:thing|stuff|figure)$|(?<=^我)[得患有在是]了?",
    re.IGNORECASE,
)
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")
_JSON_PIECE = re.compile(r'(?:[^"\\\n]|\\[^n])+')
# These five are matched against the text just before or just after a subject's words.
_OWN = re.compile(
    r"(?:\b(?:my|our|your|user['’]s) (?:(?!(?:to|and|or|is|can|will)\b)[\w-]+ )?|[我你您]们?家?的?)$", re.IGNORECASE
)
_NOT_OWN = re.compile(
    r"(?:(?:\b(?:his|her|their|its)|(?<!\buser)(?<!\bit)(?<!\bthat)(?<!ere)['’]s) (?:\w+ )?"
    r"|[^我你您们家新万千百元块年月\d]的|\b(?:please|you|ip|mac|web|e-?mail|memory) )$",
    re.IGNORECASE,
)
_ANY = re.compile(r"\ban? (?:\w+ )?$", re.IGNORECASE)
_HAD = re.compile(r"(?:\b(?:ha[dsv]|got|own|am|see|run|keep|bought|adopt|start|driv)\w*|['’]m) an? (?:\w+ )?$")
_OBJECT = re.compile(r" (?:the|th[io]se?|these|my|our|your|it|them|an?|all)\b", re.IGNORECASE)
_NAME = re.compile(r"(?:,|(?:['’]s name)? is| (?:is )?(?:called|named))? (?:Dr\.? )?([A-Z][a-z]{2,})\b")

_CAPITALISED = re.compile(r"\b[A-Z][a-z]{2,}\b")
_EMAIL = r"[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+"
_NUMBER = r"(?<![\w.-])(?!\d{4}-\d\d-\d\d)\d(?:[ -]?\d){6,30}(?!\w)"
_STREETS = (r"\b\d{1,5}[a-z]?(?: [A-Z][a-z]+){2}", rf"[{CJK}]{{2}}[路街巷道]\d{{1,5}}号")
_LIVES_AT = r"(?:(?i:address(?: is| was)?:?|(?:live|lives|living|reside) (?:at|on)|moved to) |[住址搬][^，。]*?)"
_DETAILS = [re.compile(each, re.ASCII) for each in (_EMAIL, _NUMBER, *_STREETS)]
# For each kind of detail: the subjects that have such a value, and the words that give it.
_VALUES = {
    re.compile(r"e-?mail|邮箱", re.IGNORECASE): re.compile(f"({_EMAIL})", re.ASCII),
    re.compile(r"number|phone|mobile|card|account|passport|\bid\b|号|电话", re.IGNORECASE): re.compile(
        f"({_NUMBER})", re.ASCII
    ),
    re.compile(r"address|\blive\b|\bhome\b|[地住]址", re.IGNORECASE): re.compile(
        f"{_LIVES_AT}({'|'.join(_STREETS)})", re.ASCII
    ),
}


def subject_of(about: str) -> Subject:
    """Its `words` are empty if it names nothing, as "everything" does."""
    text = _FRAMING.sub("", " ".join(about.split()).rstrip(".!?。！？"))
    words = []
    for word in content_words(text):  # Of a Chinese word, only pairs count, since single characters occur everywhere.
        words += [term for term in terms(word) if len(term) > 1 or not is_chinese(word)] or terms(word)
    words = [each for each in dict.fromkeys(words) if each not in terms("everything anything 一切")]
    topic = topic_named(text)
    mine = bool(traits(text) & Trait.FIRST_PERSON)
    return Subject(
        words=list(map(term_id, words)),
        topic=term_id(topic) if topic else None,
        mine=mine,
        name=not mine and len(words) == 1 and bool(_CAPITALISED.search(text)),
        personal=is_personal(text, loosely=True),
    )


def _detail(text: str) -> int:
    return term_id("=" + re.sub("[ -]", "", text))


class Text:
    """A message or one of its sentences. It is analysed once, however many subjects are looked for in it."""

    def __init__(self, text: str, *, by_user: bool = True, of_user: bool = False) -> None:
        self.text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text) if "\\u" in text else text
        self.by_user, self._of_user = by_user, of_user

    @cached_property
    def words(self) -> set[int]:
        return set(map(term_id, set(terms(self.text))))

    @cached_property
    def details(self) -> set[int]:
        """What could identify something wherever it is repeated: addresses, long numbers and names."""
        return {_detail(each) for pattern in (*_DETAILS, _CAPITALISED) for each in set(pattern.findall(self.text))}

    @cached_property
    def is_of_user(self) -> bool:
        return self._of_user or (self.by_user and bool(traits(self.text) & Trait.FIRST_PERSON))

    @cached_property
    def topics(self) -> set[int]:
        """The private matters of which it states a lasting fact, as "I make 48k a year" does of pay."""
        if not (self.is_of_user and topics(self.text)):
            return set()
        return {term_id(name) for _, _, each in clauses(self.text) if kind_of(each) == "fact" for name in topics(each)}

    @cached_property
    def values(self) -> set[int]:
        """The names and numbers, of which a single one in a reply gives the sentence away."""
        spans = ((self.text[start:end], start, own[0]) for start, end, own in term_spans(self.text) if end - start > 2)
        return {term_id(term) for word, start, term in spans if (start and word.istitle()) or word[0].isdigit()}

    @cached_property
    def long_words(self) -> set[int]:
        return {term_id(term) for term in terms(self.text) if len(term) > 1}

    def span_of(self, subject: Subject) -> tuple[int, int] | None:
        """From the first of the subject's words to the last."""
        spans = [(a, b) for a, b, own in term_spans(self.text) if any(term_id(e) in subject.words for e in own)]
        return (spans[0][0], spans[-1][1]) if spans else None

    def naming(self, subject: Subject) -> int | None:
        """Where the subject's words end, if they stand together and in its sense."""
        if not subject.words or not self.words.issuperset(subject.words):
            return None
        spans = [(start, end, set(map(term_id, own))) for start, end, own in term_spans(self.text)]
        spans = [each for each in spans if not each[2].isdisjoint(subject.words)][:_PAGE]
        for start, end, _ in (each for each in spans if subject.words[0] in each[2]):
            near = [each for each in spans if abs(each[0] - start) <= _NEAR_CHARS]
            if set().union(*(own for _, _, own in near)).issuperset(subject.words) and self._means(subject, start, end):
                return next((last for at, last, own in near if at >= start and subject.words[-1] in own), end)
        return None

    def _means(self, subject: Subject, start: int, end: int) -> bool:
        before, word = self.text[max(start - _NEAR_CHARS, 0) : start], self.text[start:end]
        if subject.name:
            return not (word.islower() and is_ordinary(word))
        if not subject.mine:
            return not _OBJECT.match(self.text, end) or bool(_OWN.search(before))
        if _NOT_OWN.search(before):
            return False
        if _OWN.search(before):
            return True
        is_verb = len(subject.words) == 1 and _OBJECT.match(self.text, end)
        is_another = is_verb or (_ANY.search(before) and not _HAD.search(before))
        return self.is_of_user and not is_another and (subject.topic is None or subject.topic in self.topics)


def texts_of(about: str | Stored) -> list[Text]:
    """The sentences of a title, a note or a memory, all taken to be about the user. A caller's key counts as one."""
    if isinstance(about, Stored):
        key = re.sub("[_/.-]", " ", about.memory.key)
        about = f"my {key}\n{about.text}" if about.is_callers else about.text
    return [Text(each, of_user=True) for each in sentences(about)]


class Passage(Text):
    """A stored message, with the project that it was said in."""

    def __init__(self, turn: StoredMessage, project: str, reasoning: str = "") -> None:
        self._raw = f"{turn.text}\n{reasoning}" if reasoning else turn.text
        super().__init__(self._raw, by_user=turn.from_user)
        self.turn, self.project = turn, project

    def place(self, start: int = 0, end: int | None = None) -> Place:
        return Place(self.turn.session_pk, self.turn.pk, start, len(self._raw) if end is None else end)

    @cached_property
    def sentences(self) -> list[tuple[Place, Text]]:
        """In a tool call's arguments, each line of each JSON string counts as a sentence."""
        raw, calls = self._raw, argument_spans(self.turn.body)
        prose = raw.rfind("\n", 0, calls[0][0]) + 1 if calls else len(raw)
        spans = [*sentence_spans(raw[:prose])]
        spans += [piece.span() for call in calls for piece in _JSON_PIECE.finditer(raw, *call)]
        rest = calls[-1][1] if calls else len(raw)
        spans += [(rest + start, rest + end) for start, end in sentence_spans(raw[rest:])]
        return [(self.place(start, end), Text(raw[start:end], by_user=self.by_user)) for start, end in spans]


def _parts(place: Place, sentence: Text) -> list[tuple[Place, Text]]:
    """The clauses of a sentence, if each is on a matter of its own: "My name is Ana and I live in Porto"."""
    spans = clauses(sentence.text) if sentence.by_user and len(sentence.text) == place.end - place.start else []
    parts = [
        (place._replace(start=place.start + a, end=place.start + b), Text(sentence.text[a:b])) for a, b, _ in spans
    ]
    matters = [topic for _, each in parts for topic in each.topics]
    return parts if len(parts) > 1 and all(e.topics for _, e in parts) and len(set(matters)) == len(matters) else []


class Found(NamedTuple):
    sentence: Text
    details: set[int]
    """What it gives of the subject, which is then looked for everywhere."""


@dataclass
class Finder:
    """Collects the sentences on one subject, the replies that repeat them, and whatever repeats their details."""

    subject: Subject
    details: set[int] = field(default_factory=set)
    covers: Callable[[StoredMessage], bool] = lambda turn: True
    project: str = ""
    """Outside this project, only what is about the person is found."""
    erasing: str | None = None
    """The subject in words, if what is found will be erased. No guess counts then."""
    found: dict[Place, Found] = field(default_factory=dict)
    _asked: tuple[StoredMessage, list[Text]] | None = None

    def read(self, passage: Passage) -> None:
        """Takes a session's messages in their order."""
        turn, subject = passage.turn, self.subject
        if not self.covers(turn):
            return
        inside = self.is_inside(passage.project)
        if subject.about == "everything" and inside:
            self.found[passage.place()] = Found(passage, set())
            return
        asked, said = self._asked or (turn, [])
        if turn.from_user or asked.session_pk != turn.session_pk or not 0 < turn.seq - asked.seq <= REPLY_REACH:
            self._asked, said = None, []
        is_about = turn.from_user and (subject.topic or subject.about == "everything")
        if said or is_about or (subject.words and passage.words.issuperset(subject.words)):
            on_it = [(place, each) for place, each in passage.sentences if self.is_echo(each, said)]
            for place, sentence in passage.sentences:
                if self.is_on(sentence) and (inside or (turn.from_user and is_personal(sentence.text, loosely=True))):
                    on_it += [part for part in _parts(place, sentence) if self.is_on(part[1])] or [(place, sentence)]
            self.take(turn, on_it)
        self.read_details(passage)

    def take(self, turn: StoredMessage, sentences: Sequence[tuple[Place, Text]]) -> None:
        for place, each in sentences:
            self.found[place] = Found(each, self.gives(each) if turn.from_user else set())
            self.details |= self.found[place].details
        if sentences and turn.from_user:
            self._asked = turn, [each for _, each in sentences]

    def read_details(self, passage: Passage) -> None:
        if self.details and self.is_inside(passage.project) and not self.details.isdisjoint(passage.details):
            for place, each in passage.sentences:
                if not self.details.isdisjoint(each.details):
                    self.found.setdefault(place, Found(each, set()))

    def is_inside(self, project: str | None) -> bool:
        return not self.project or self.project == project or self.subject.personal

    def is_echo(self, reply: Text, said: Sequence[Text]) -> bool:
        if said and self.subject.words and reply.words.issuperset(self.subject.words):
            return True
        least = 3 if self.erasing else 2
        return any(each.values & reply.words or len(each.long_words & reply.words) >= least for each in said)

    def names(self, texts: Iterable[Text]) -> bool:
        """True if text that is no message, such as a title, plainly names the subject or has one of its details."""
        return self.subject.about == "everything" or any(
            each.naming(self.subject) is not None or (self.details and self.details & each.details) for each in texts
        )

    def is_on(self, sentence: Text) -> bool:
        if self.subject.about == "everything" or sentence.naming(self.subject) is not None:
            return True
        in_other_words = self.subject.topic is not None and self.subject.topic in sentence.topics
        return in_other_words and not (self.erasing and not traits(sentence.text) & Trait.NUMBER)

    def gives(self, sentence: Text) -> set[int]:
        kinds = (value for kind, value in _VALUES.items() if self.erasing is None or kind.search(self.erasing))
        found = [each for value in kinds for each in value.findall(sentence.text)]
        end = None if self.erasing else sentence.naming(self.subject)
        if end and (name := _NAME.match(sentence.text, end)):
            found.append(name[1])
        return set(map(_detail, found))


def search(database: Database, user_pk: int, finders: Sequence[Finder], *, with_reasoning: bool = False) -> None:
    """A detail may have been repeated before it was given, so the messages are read again if any was found."""
    for passage in _whole_history(database, user_pk, with_reasoning) if finders else ():
        for finder in finders:
            finder.read(passage)
    detailed = [each for each in finders if each.details]
    for passage in _whole_history(database, user_pk, with_reasoning) if detailed else ():
        for finder in (each for each in detailed if each.covers(passage.turn)):
            finder.read_details(passage)


def _whole_history(database: Database, user_pk: int, with_reasoning: bool) -> Iterator[Passage]:
    """The index is not used, since it can lag and lacks the branches that the proxy set aside."""
    with database.read() as connection:
        found = sessions.of_user(connection, user_pk)
    fields = _REASONING if with_reasoning else ()
    for session in found:
        for first in range(1, session.last_seq + 1, _PAGE):
            with database.read() as connection:
                turns = list(history.texts_with_fields(connection, session.pk, first, first + _PAGE - 1, fields))
            yield from (Passage(turn, session.project, storable(reasoning)) for turn, reasoning in turns)
