"""What each clause does. Its wording is judged first, and its meaning too if the wording leaves that open."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from longthread.language.facts.grams import grams
from longthread.language.facts.weights import Embed, Matrix, chance, linear, listed, weights
from longthread.language.terms import CJK

_WORTH_EMBEDDING = 0.06
_PAUSE = re.compile(
    r"""(?:[,;]|\s[-–—])\s+(?:(?:and|but|so|because|since)\s+)? | [，；]
    | \s(?:and|but|so|because|since|now\s that|even\s though)\s(?=(?:i|im|my|we)\b)""",
    re.VERBOSE | re.IGNORECASE,
)


class Verdict(NamedTuple):
    """Probabilities. Those from `fact` on take it as given that the clause is lasting."""

    lasting: float
    forget: float
    forget_last: float
    """It asks to forget what was just said."""
    scene: float
    """It starts a role-play."""
    earnest: float
    """It ends one."""
    handover: float
    """What follows it is another's text, or a supposition."""
    disown: float
    """What came before it was."""
    fact: float
    project: float
    preference: float
    instruction: float
    changes: float


MOVES = Verdict._fields.index("fact")


def verdicts(plains: Sequence[str], texts: Sequence[str], embed: Embed | None) -> list[Verdict]:
    """`plains` are the clauses with their quotations blanked."""
    if not plains:
        return []
    fitted = weights()
    by_wording = np.stack([_by_wording(plain) for plain in plains])
    found = chance(linear(by_wording, fitted["wording_alone"]))
    if embed and len(open_ := np.flatnonzero(found[:, :MOVES].max(axis=1) >= _WORTH_EMBEDDING)):
        near = nearness(embed([as_sentence(texts[at]) for at in open_.tolist()]), fitted["mean"], fitted["centres"])
        both = np.hstack([by_wording[open_], linear(near, fitted["by_centre"])])
        found[open_] = chance(linear(both, fitted["wording_and_meaning"]))
    return [Verdict(*row) for row in found.tolist()]


def as_sentence(text: str) -> str:
    """With a capital and a full stop, whose lack moves an embedding further than many a word does."""
    stop = "" if not text[-1:].isalnum() else "。" if re.match(f"[{CJK}]", text[-1]) else "."
    return text[:1].upper() + text[1:] + stop


def phrases(plain: str) -> Iterator[tuple[int, int]]:
    """The spans between a clause's pauses. A claim of a few words would be lost in the whole of a long one."""
    start = 0
    for pause in _PAUSE.finditer(plain):
        yield start, pause.start()
        start = pause.end()
    yield start, len(plain)


def nearness(vectors: Matrix, mean: Matrix, centres: Matrix) -> Matrix:
    """Of each vector to each of some typical ones, which lets a linear model draw a curved boundary."""
    apart = vectors - mean
    apart /= np.linalg.norm(apart, axis=1, keepdims=True)
    return np.asarray(np.exp(2 * (np.einsum("nd,cd->nc", apart, centres) - 1)), np.float32)


def _by_wording(plain: str) -> Matrix:
    """The log-odds of each verdict, then of the likeliest phrase being a claim, and then the clause's size."""
    by_gram, known = weights()["by_gram"], listed("grams")

    def summed(found: set[str]) -> Matrix:
        return np.asarray(by_gram[sorted(known[gram] for gram in found if gram in known)].sum(axis=0))

    found, spans = grams(plain), list(phrases(plain))
    whole = summed(found)
    claim = whole[-1] if len(spans) == 1 else max(summed(grams(plain[start:end]))[-1] for start, end in spans)
    scaled = np.append(whole[:-1] * len(found) ** -0.25, claim) + by_gram[-1]
    return np.append(scaled, np.log(len(found))).astype(np.float32)
