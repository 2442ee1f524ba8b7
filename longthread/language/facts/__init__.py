"""Lasting facts, preferences and standing instructions in a user's message, found by grammar alone.

Precision comes first: what is missed here is still in the history, while a wrong memory misleads every later context.
`benchmarks/distillation.py` measures both.
"""

import re

from longthread.language.facts.own_words import own_sentences
from longthread.language.facts.profile import profile_fields
from longthread.language.facts.statement import Statement

__all__ = ["Statement", "profile_fields", "statements"]

_HAN = re.compile(r"[\u4e00-\u9fff]")


def statements(text: str) -> list[Statement]:
    """What is worth remembering of one message that a user wrote, in the order said and without overlaps."""
    from longthread.language.facts import chinese, english  # their patterns take a fifth of a second to compile

    found = []
    for offset, sentence in own_sentences(text):
        claims = list(chinese.claims(sentence)) if _HAN.search(sentence) else []
        source = text[offset : offset + len(sentence)]
        for kind, start, end, limit in claims or english.claims(sentence):
            condition = source[limit[0] : limit[1]] if limit else None
            found.append(Statement(kind, offset + start, offset + end, source[start:end], condition))
    return found
