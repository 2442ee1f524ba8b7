"""Tells an ordinary English word from a name where capitals cannot: at a sentence's start, or in lower-case chat.

The bundled tokenizer vocabulary serves as the dictionary. Its tokens are ranked by how common they are, so a word is
ordinary when it ranks better in lower case than capitalised: " moving" before " Moving", but " John" before " john".
"""

import functools
import re

from longthread.language.tokens import vocabulary

_ENDINGS = {
    "s": ("",), "es": ("",), "ies": ("y",), "ed": ("", "e"), "ied": ("y",), "ing": ("", "e"), "ly": ("", "le"),
    "ily": ("y",), "ness": ("",), "ful": ("",), "less": ("",), "ment": ("",), "able": ("", "e"), "ation": ("e", "ate"),
    "ize": ("", "y", "e"), "ity": ("", "e"), "ive": ("", "e"), "ion": ("", "e"), "ate": ("ation",), "est": ("", "e"),
}  # fmt: skip
_PREFIXES = ("re", "un", "pre", "over", "under", "mis", "non", "sub", "auto", "multi")
_NO_NAME_ENDS_SO = re.compile(r"...(?:[st]ions?|i[sz]ing|i[sz]ed|ize|ating|ously|ally|ility|ness|ments?|ology|ical)$")
_STRETCHED = re.compile(r"(.)\1\1|^a?(?:h[ae]){2}")  # sooo, hahaha
# Short and rare tokens are mostly pieces of longer words, or words of other languages: " ana", " sam", " mia".
_RANK_LIMITS = {2: 1_500, 3: 20_000, 4: 60_000}
_PLAINLY_COMMON = 12_000  # " however" is ordinary, although " However" is commoner still


@functools.cache
def _dictionary() -> tuple[frozenset[str], frozenset[str]]:
    """The words that are usually lower-case, and those that are usually capitalised."""
    tokens = vocabulary("cl100k_base").items()
    ranks = {token[1:].decode(): rank for token, rank in tokens if token.startswith(b" ") and token[1:].isalpha()}
    lower = (
        word
        for word, rank in ranks.items()
        if word.islower()
        and rank < _RANK_LIMITS.get(len(word), rank + 1)
        and rank < max(ranks.get(word.title(), rank + 1), _PLAINLY_COMMON if len(word) > 4 else 0)
    )
    capitalised = (word.lower() for word in ranks if word.istitle() and word.lower() not in ranks)
    return frozenset(lower), frozenset(capitalised)


@functools.lru_cache(maxsize=50_000)
def is_ordinary(word: str) -> bool:
    """Whether a lower-case word is more likely an ordinary word than a name."""
    lower, capitalised = _dictionary()
    if word in lower or _STRETCHED.search(word) or _NO_NAME_ENDS_SO.search(word):
        return True
    if "-" in word:
        return all(is_ordinary(part) for part in word.split("-") if len(part) > 2)
    if word in capitalised and not word.endswith("ing"):
        return False
    stems = [word.removeprefix(prefix) for prefix in _PREFIXES if len(word) > len(prefix) + 3]
    for ending, replacements in _ENDINGS.items():
        if word.endswith(ending) and len(stem := word.removesuffix(ending)) >= 3 + (ending in ("ly", "ily", "es")):
            stems += [stem + replacement for replacement in replacements]
            stems += [stem[:-1]] if stem[-1] == stem[-2] else []
    return not lower.isdisjoint(stems)
