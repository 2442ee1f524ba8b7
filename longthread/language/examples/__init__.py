"""Example texts, from which the probes and the words of asking are learnt."""

import functools
import tomllib
from collections import Counter
from importlib.resources import files
from typing import Literal

from longthread.language.terms import terms

InputKind = Literal[
    "general", "advice", "fact", "many", "overview", "resume", "resume_subject", "follow_up", "statement"
]

_ASKING_KINDS = ("advice", "fact", "many", "overview", "resume", "resume_subject")


@functools.cache
def examples(name: Literal["inputs", "statements"]) -> dict[str, list[str]]:
    """The lines of one file, by their kind."""
    groups = tomllib.loads((files(__package__) / f"{name}.toml").read_text(encoding="utf-8"))
    return {kind: lines.strip().splitlines() for kind, lines in groups.items()}


@functools.cache
def asking_terms() -> Counter[str]:
    """In how many example questions each term occurs. They share no subject, so a frequent term is phrasing."""
    return Counter(term for kind in _ASKING_KINDS for text in examples("inputs")[kind] for term in set(terms(text)))
