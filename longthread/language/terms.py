"""The one analyser behind keyword search, in both deployments.

English words are stemmed; Chinese gives its characters and their pairs, which needs no dictionary and so finds
any name; an identifier gives itself whole and then its parts.
"""

import functools
import re
import tomllib
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Set
from importlib.resources import files

import Stemmer

from longthread.language.matching import Span, joined

_LISTS = tomllib.loads((files(__package__) / "words.toml").read_text(encoding="utf-8"))


def word_set(name: str) -> frozenset[str]:
    return frozenset(_LISTS[name].split())


def characters(name: str) -> str:
    return "".join(_LISTS[name].split())


STOP_WORDS = word_set("stop_words")
_STOP_CHARACTERS = frozenset("的了是在我你您他她它们这那吗呢吧啊呀么什哪和与就都也还很个有不儿")

_BASES = {form: base for base, forms in (e.split(":") for e in word_set("irregular")) for form in forms.split(",")}

CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0002ffff"
_LETTER = rf"[^\W_{CJK}]"
_TOKEN = re.compile(rf"[{CJK}]+|{_LETTER}+(?:(?:[-./:@'’]|_+){_LETTER}+)*[+#]{{0,2}}")
_PART = re.compile(rf"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z{CJK}]+|\d+")
_IS_CJK = re.compile(f"[{CJK}]")
_CLITIC = re.compile(r"['’](?:s|m|d|re|ve|ll)$", re.IGNORECASE)
_CJK_FILLER = re.compile(
    "|".join([*sorted(word for word in STOP_WORDS if not word.isascii()), "[我你您]们?|[的了吗呢吧啊]"])
)
_LONGEST_TERM = 128

# BM25's saturation and length normalisation. Qdrant supplies the inverse document frequency.
_K1, _B, _TYPICAL_TERMS = 1.2, 0.6, 60


def terms(text: str) -> list[str]:
    """The searchable terms of a text, in order and with repeats."""
    found: list[str] = []
    for token in _TOKEN.findall(unicodedata.normalize("NFKC", text)):
        found += _cjk_terms(token) if token[0] >= "\u3040" and _IS_CJK.match(token) else _word(token[:_LONGEST_TERM])
    return found


def term_spans(text: str) -> Iterator[tuple[int, int, list[str]]]:
    """Where each word, or Chinese character or pair, stands in the text, with its terms."""
    for token in _TOKEN.finditer(text):
        start, end = token.span()
        if _IS_CJK.match(token[0]):
            pieces = ((at, at + size) for at in range(start, end) for size in (1, 2) if at + size <= end)
            yield from ((a, b, [text[a:b]]) for a, b in pieces if text[a:b] in _cjk_terms(text[a:b]))
        elif found := terms(token[0]):
            yield start, end, found


def content_words(text: str) -> list[str]:
    """The words that carry a text's topic, as they are written."""
    tokens = _TOKEN.findall(_CJK_FILLER.sub(" ", text))
    return [_CLITIC.sub("", token) for token in tokens if _IS_CJK.match(token) or _word(token[:_LONGEST_TERM])]


def _cjk_terms(run: str) -> list[str]:
    singles = [character for character in run if character not in _STOP_CHARACTERS]
    pairs = (run[at : at + 2] for at in range(len(run) - 1))
    return singles + [pair for pair in pairs if pair not in STOP_WORDS and not _STOP_CHARACTERS.issuperset(pair)]


@functools.lru_cache(maxsize=100_000)
def _word(token: str) -> tuple[str, ...]:
    token = _CLITIC.sub("", token).replace("’", "").replace("'", "")
    parts = _PART.findall(token)
    words = [token] if parts == [token] else [token, *parts]
    decomposed = (unicodedata.normalize("NFD", word.casefold()) for word in words)
    unaccented = ("".join(c for c in word if not unicodedata.combining(c)) for word in decomposed)
    return tuple(dict.fromkeys(_stem(word) for word in unaccented if word not in STOP_WORDS))


def _stem(word: str) -> str:
    """Threads cannot share a stemmer, and one with no cache costs little to make."""
    return str(Stemmer.Stemmer("english", 0).stemWord(_BASES.get(word, word))) if word.isalpha() else word


class Wording:
    """A query's content words. Chinese has no spaces, so there a word is a run of characters that match in pairs."""

    def __init__(self, query: str) -> None:
        self._text = " ".join(dict.fromkeys(content_words(query)))
        spans = list(term_spans(self._text))
        # A pair that runs into a particle counts only where its other character has no better partner.
        clean = {at for a, b, _ in spans if b - a > 1 and self._is_clean(a, b) for at in range(a, b)}
        spans = [(a, b, found) for a, b, found in spans if self._is_clean(a, b) or clean.isdisjoint(range(a, b))]
        paired = {at for start, end, _ in spans if end - start > 1 for at in range(start, end)}
        self._terms = {(a, b): found[0] for a, b, found in spans if b - a > 1 or a not in paired}
        self.terms = frozenset(self._terms.values())

    def _is_clean(self, start: int, end: int) -> bool:
        return _STOP_CHARACTERS.isdisjoint(self._text[start:end])

    def marks(self, text: str) -> list[Span]:
        return joined((start, end) for start, end, found in term_spans(text) if not self.terms.isdisjoint(found))

    def terms_in(self, text: str) -> set[str]:
        return {term for _, _, found in term_spans(text) for term in found if term in self.terms}

    def lacking(self, present: Set[str]) -> list[str]:
        """The words that are not among these terms, as the query spells them."""
        covered = {at for span, term in self._terms.items() if term in present for at in range(*span)}
        rest = {at for span in self._terms for at in range(*span)} - covered
        return [self._text[start:end] for start, end in joined((at, at + 1) for at in rest)]


def term_id(term: str) -> int:
    return zlib.crc32(term.encode())


def document_vector(found: Iterable[str]) -> dict[int, float]:
    """The BM25 weights of a chunk's terms."""
    counts = Counter(map(term_id, found))
    damping = _K1 * (1 - _B + _B * counts.total() / _TYPICAL_TERMS)
    return {term: count * (_K1 + 1) / (count + damping) for term, count in counts.items()}


def query_vector(found: Iterable[str], weight: float = 1.0) -> dict[int, float]:
    return {term_id(term): weight * _telling(term) for term in found}


def _telling(term: str) -> float:
    """A lone Chinese character says less than a word. A whole identifier must outweigh its scattered parts."""
    if len(term) == 1 and _IS_CJK.match(term):
        return 0.5
    return 2.0 if len(term) > 4 and not term.isdigit() and not term.replace("-", "").isalpha() else 1.0
