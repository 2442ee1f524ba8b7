"""Whether a sentence names a subject, as far as its words can tell."""

import re
from dataclasses import dataclass
from enum import Enum, auto

from longthread.language.terms import CJK, content_words, terms
from longthread.language.traits import Trait, traits

_FRAMING = re.compile(
    r"^(?:please )?(?:forget )?(?:(?:(?:every|any)thing|all|what)(?: (?:that )?(?:i|we|you)(?: \w+){1,3}?)? )?"
    r"(?:about|regarding|related to) |^(?:请?忘[掉记])?(?:所有|一切)?(?:关于|有关)|的(?:事情?|一切|信息|内容)$",
    re.IGNORECASE,
)
_MINE = re.compile(r"^(?:my|our) |^我们?的?", re.IGNORECASE)
_OWN = r"(?:\b(?:my|our|your|user's) |[我你您]们?的?)"
_ANOTHERS = r"(?:(?:\b(?:his|her|their|its)|(?<!\buser)(?<!\bit)(?<!\bthat)(?<!ere)['’]s) (?:\w+ )?|[^我你您们新]的)"
_IS_CJK = re.compile(f"[{CJK}]")
_STREET = re.compile(rf"\b\d{{1,5}}(?: [A-Z][a-z]+){{2,3}}|[{CJK}]{{2}}[路街巷道]\d{{1,5}}号", re.ASCII)
_DETAIL = re.compile(
    r"[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+|(?<![\d-])(?!\d{4}-\d\d-\d\d)\d(?:[ -]?\d){8,30}|" + _STREET.pattern, re.ASCII
)
_OWN_ADDRESS = re.compile(
    r"\b(?:my|our) (?:home |street |postal )?address\b|我们?家?的?(?:家庭)?[地住]址", re.IGNORECASE
)
_LIVES_AT = re.compile(r"\b(?:i|we)\b[\w' ]{0,20}\b(?:liv|mov|resid)|我们?家?(?:现在)?[住搬]", re.IGNORECASE)


class Naming(Enum):
    NONE = auto()
    WORDS = auto()
    """It has all the words, perhaps in another sense or of someone else."""
    LIKELY = auto()
    """It has all the words, and speaks of the user if the subject does."""
    EXACT = auto()


@dataclass(frozen=True)
class Subject:
    text: str
    words: frozenset[str]
    personal: bool
    _exact: re.Pattern[str] | None
    _anothers: re.Pattern[str]

    def named_in(self, sentence: str, *, of_user: bool = False) -> Naming:
        """`of_user` says that the sentence is about the user, whether it says so or not."""
        if not self.words.issubset(terms(sentence)):
            return Naming.NONE
        if self._exact and self._exact.search(sentence):
            return Naming.EXACT
        if not self.personal:
            return Naming.LIKELY
        if self._anothers.search(sentence):
            return Naming.NONE
        return (
            Naming.LIKELY if of_user or traits(sentence) & (Trait.FIRST_PERSON | Trait.SECOND_PERSON) else Naming.WORDS
        )


def subject_of(about: str) -> Subject:
    """Its `words` are empty if it names nothing, as "everything" does."""
    text = _FRAMING.sub("", " ".join(about.split()).rstrip(".!?。！？"))
    thing = _MINE.sub("", text)
    words = {term for word in content_words(thing) for term in _telling(word)} - set(terms("everything anything 一切"))
    phrase, personal = rf"{re.escape(thing)}(?![A-Za-z\d])", thing != text
    exact = None
    if personal:
        exact = re.compile(_OWN + phrase, re.IGNORECASE)
    elif thing != thing.lower() or len(words) > 1:  # a lone common word can have several senses
        exact = re.compile(rf"(?<![A-Za-z\d]){phrase}")
    return Subject(text, frozenset(words), personal, exact, re.compile(_ANOTHERS + re.escape(thing), re.IGNORECASE))


def _telling(word: str) -> list[str]:
    """Of a Chinese word, the pairs of characters, since its single ones occur everywhere."""
    found = terms(word)
    return ([term for term in found if len(term) > 1] or found) if _IS_CJK.match(word) else found


def details(sentence: str) -> set[str]:
    """What identifies something wherever it is repeated: email and street addresses, and long numbers."""
    return set(_DETAIL.findall(sentence))


def gives_address(request: str, sentence: str) -> bool:
    """The request is about the user's address, and the sentence says at which one they live."""
    return bool(_OWN_ADDRESS.search(request) and _LIVES_AT.search(sentence) and _STREET.search(sentence))
