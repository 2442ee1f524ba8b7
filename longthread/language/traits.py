"""Marks of a text's form that make it more or less likely to be what a later question needs."""

import re
from enum import IntFlag


class Trait(IntFlag):
    """Stored with each chunk, so the values never change. Stored chunks may have other bits, which mean nothing."""

    QUESTION = 1
    ENDS_ASKING = 2
    FIRST_PERSON = 4
    SECOND_PERSON = 8
    NUMBER = 32
    CODE = 256
    NAME = 1024


_PATTERNS = {
    Trait.QUESTION: re.compile("[?？]"),
    Trait.FIRST_PERSON: re.compile("(?<![a-z])(?:i|im|ive|my|me|mine|we|our)(?![a-z])|[我咱]", re.IGNORECASE),
    Trait.SECOND_PERSON: re.compile("(?<![a-z])(?:you|your|youre|u|ur)(?![a-z])|[你您]", re.IGNORECASE),
    Trait.NUMBER: re.compile(r"\d"),
    Trait.CODE: re.compile(r"```|[{;]\n"),
    Trait.NAME: re.compile(r"[a-z] [A-Z][a-z]|[《“\"]"),
}


def traits(text: str) -> int:
    found = sum(trait for trait, pattern in _PATTERNS.items() if pattern.search(text))
    return found + Trait.ENDS_ASKING * text.rstrip().endswith(("?", "？"))
