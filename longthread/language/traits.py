"""Cheap marks on a text that make it more or less likely to be what a later question needs."""

import re
from enum import IntFlag


class Trait(IntFlag):
    """Stored with each chunk, so the values never change."""

    QUESTION = 1
    ENDS_ASKING = 2
    FIRST_PERSON = 4
    SECOND_PERSON = 8
    TIME = 16
    NUMBER = 32
    CHANGE = 64
    RULE = 128
    CODE = 256
    PAST = 512
    NAME = 1024
    DENIAL = 2048


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# For each trait, the English words and the Chinese pattern that show it.
_SIGNS = {
    Trait.FIRST_PERSON: (_words("i im ive my me mine we our"), "我|咱"),
    Trait.SECOND_PERSON: (_words("you your youre u ur"), "你|您"),
    Trait.TIME: (
        _words("yesterday today tonight tomorrow ago last next recently lately weekend week month year since just"),
        "[昨今明前后][天晚年]|[上下这本]个?(?:周|月|星期|礼拜)|最近|刚|去年",
    ),
    Trait.CHANGE: (
        _words(
            "now actually instead anymore changed switched moved updated rescheduled postponed extended increased "
            "reduced raised correction replaced revised new"
        ),
        "改|换|搬|更正|其实|现在|不再|推迟|提前|调整",
    ),
    Trait.RULE: (
        _words("always prefer prefers favorite favourite rather whenever remember"),
        "以后|总是|一律|每次|喜欢|偏好|记住",
    ),
    Trait.PAST: (
        _words("was were had did went got made took saw bought met started finished decided"),
        "[了过]",
    ),
    Trait.DENIAL: (_words("never"), "从[来没未不]"),
}
_CHINESE = {trait: re.compile(pattern) for trait, (_, pattern) in _SIGNS.items()}
_WORD = re.compile("[a-z]+")
_PATTERNS = {
    Trait.QUESTION: re.compile("[?？]"),
    Trait.NUMBER: re.compile(r"\d"),
    Trait.CODE: re.compile(r"```|[{;]\n"),
    Trait.NAME: re.compile(r"[a-z] [A-Z][a-z]|[《“\"]"),
}


def traits(text: str) -> int:
    words = set(_WORD.findall(text.lower()))
    found = {trait for trait, (english, _) in _SIGNS.items() if not words.isdisjoint(english)}
    found.update(trait for trait, pattern in _PATTERNS.items() if pattern.search(text))
    if not text.isascii():
        found.update(trait for trait, pattern in _CHINESE.items() if pattern.search(text))
    if text.rstrip().endswith(("?", "？")):
        found.add(Trait.ENDS_ASKING)
    return sum(found)
