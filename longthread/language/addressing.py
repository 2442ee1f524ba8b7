"""The names that people go by in a chat, which often differ from their labels in it."""

import re

from longthread.language.entities import entities

_NAME = r"([A-Z][a-z]{1,19})"
_CALLED = re.compile(
    rf"\b(?i:hi|hey|hello|thanks|thank you|dear|bye|morning|night|sorry|about you),? {_NAME}\b(?!['’]s| [A-Z])"
    rf"|[a-z], {_NAME}[?!]"
    r"|(?:你好|嗨|早啊|谢谢你?|晚安)[，, ]?([\u4e00-\u9fff]{2,3})[，,。！!～~]"
    r"|^([\u4e00-\u9fff]{2,3})[，,](?:你|早|在吗)"
)
_INTRODUCED = re.compile(
    rf"\b(?i:my name is|my name['’]s|call me|i go by) {_NAME}\b"
    r"|(?:我叫|叫我)([\u4e00-\u9fff]{2,3})(?:[，,。！!吧就]|$)"
)


def names_called(text: str) -> list[str]:
    """What the writer calls the person they are writing to."""
    return _names(_CALLED, text)


def names_claimed(text: str) -> list[str]:
    """What the writer says that they are called."""
    return _names(_INTRODUCED, text)


def _names(pattern: re.Pattern[str], text: str) -> list[str]:
    found = [name.casefold() for groups in pattern.findall(text) for name in groups if name]
    named = set(entities(text)) if found else set()
    return [name for name in found if name in named]
