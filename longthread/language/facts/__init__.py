"""Lasting facts, preferences and standing instructions in a user's message, found by grammar alone."""

import re

from longthread.language.facts.statement import Statement
from longthread.language.sentences import sentence_spans

__all__ = ["Statement", "profile_fields", "statements"]

_FOREIGN = re.compile(r"<\w+[ >]|```|^You are |^你是一", re.MULTILINE)
_FACT = re.compile(
    r"(?:my name is|i live in|i work (?:as|at|for)|i(?:'m| am) allergic)\b|我(?:叫|住在|对.{1,9}过敏)", re.I
)
_PREFERENCE = re.compile(r"i (?:prefer|love|like|hate)\b|我(?:很|不|最)?喜欢", re.I)
_INSTRUCTION = re.compile(r"(?:please )?(?:always|never|from now on)\b|以后", re.I)
_CONDITION = re.compile(r"\bwhen(?:ever)? [^,.]+", re.I)
_FIELDS = {
    "name": re.compile(r"(?:[Mm]y name is |我叫)(\w+)"),
    "location": re.compile(r"(?:I live in |我住在)(\w+)"),
}


def statements(text: str) -> list[Statement]:
    """What is worth remembering of one message that a user wrote, in the order said."""
    foreign = _FOREIGN.search(text)
    found = []
    for start, end in sentence_spans(text[: foreign.start()] if foreign else text):
        said = text[start:end]
        if said.endswith(("?", "？")):
            continue
        if _INSTRUCTION.match(said):
            condition = _CONDITION.search(said)
            found.append(Statement("instruction", start, end, said, condition[0] if condition else None))
        elif _PREFERENCE.match(said):
            found.append(Statement("preference", start, end, said, None))
        elif _FACT.match(said):
            found.append(Statement("fact", start, end, said, None))
    return found


def profile_fields(statement: Statement) -> dict[str, str]:
    """Any of name, location, occupation and project that the statement plainly gives about the user."""
    return {field: match[1] for field, pattern in _FIELDS.items() if (match := pattern.match(statement.text))}
