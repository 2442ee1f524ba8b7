"""The features of a clause's wording, on which the classifiers are fitted."""

import re
from itertools import pairwise

from longthread.language.facts.own_words import QUOTED
from longthread.language.terms import CJK
from longthread.language.word_lists import STOP_WORDS

_TOKEN = re.compile(rf"[{CJK}]|{QUOTED}+|[^\W_{CJK}]+(?:'[a-z]+)?|[?？:：,，!！]")
_MARKS = str.maketrans("？：，！", "?:,!")


def grams(plain: str) -> set[str]:
    """Runs of up to three words, and of up to four with only the function words spelt out. Names are not spelt out."""
    words = ["<", *(_word(token, at) for at, token in enumerate(_TOKEN.findall(plain.translate(_MARKS)))), ">"]
    shapes = [_shape(word) for word in words]
    found = {*words, *map(" ".join, pairwise(words)), f"{min(len(words).bit_length(), 6)} bits long"}
    for run, length in ((words, 3), (shapes, 2), (shapes, 3), (shapes, 4)):
        found.update(" ".join(run[at : at + length]) for at in range(len(run) - length + 1))
    return found


def _word(token: str, at: int) -> str:
    if token[0] == QUOTED:
        return "QUOTE"
    if token[0].isdigit():
        return "NUMBER"
    lower = token.lower()
    return "NAME" if at and token[0].isupper() and lower.partition("'")[0] not in STOP_WORDS else lower


def _shape(word: str) -> str:
    if len(word) < 3 or word.isupper() or "'" in word or word in STOP_WORDS:
        return word
    return next((f"-{ending}" for ending in ("ing", "ed", "ly", "s") if word.endswith(ending)), "-")
