"""Whether a clause says something that lasts, of which kind, and whether it is about the person."""

import functools
import hashlib
import re
from typing import Literal

from longthread.language.entities import is_ordinary
from longthread.memory.grammar import captured, has, matches, opens, pattern, plain

Kind = Literal["fact", "preference", "instruction"]

_LONGEST = 300


def gist(statement: str) -> str:
    """The plain words of a statement, without a "remember that" before them."""
    words = plain(statement)
    return next(map(plain, captured(pattern("keep_this", words).match(words))), words)


def kind_of(clause: str, *, told_to_keep: bool = False) -> Kind | None:
    """None unless the clause has the plain form of a self-description or a standing rule, and makes sense alone."""
    words = gist(clause)
    told_to_keep = told_to_keep or words != plain(clause)
    if len(words) > _LONGEST or has("passing", words) or opens("leans_on_context", words):
        return None
    if opens("instruction", words) or (told_to_keep and opens("command", words)):
        return "instruction"
    name = pattern("bare_name", words).match(words)
    if not is_asserted(words, "fact") or (name and is_ordinary(name[1].lower())):
        return None
    if opens("preference", words):
        return "preference"
    is_fact = opens("personal_fact", words) or opens("work_fact", words)
    return "fact" if is_fact or (told_to_keep and opens("has_content", words)) else None


def is_news(clause: str) -> bool:
    """True if the clause may end or alter something that was said before, as "The marathon is off" does."""
    words = plain(clause)
    return len(words) <= _LONGEST and is_asserted(clause, "fact") and has("news", words) and not has("passing", words)


def is_asserted(sentence: str, kind: str) -> bool:
    """False for questions, suppositions and others' words. An instruction may be a question, or have a condition."""
    words = plain(sentence)
    return not has("reported", words) and (kind == "instruction" or not has("doubtful", words))


def is_personal(statement: str, *, loosely: bool = False) -> bool:
    """True if the statement is plainly about the person, or how to speak to them, and so holds in every project.

    `loosely` admits whatever else they say of themselves, such as their tastes and their pay.
    """
    words = gist(statement)
    if has("of_the_work", words):
        return False
    if loosely and any(opens(form, words) for form in ("personal_fact", "preference", "private_subject")):
        return True
    forms = matches("personal_if", words)
    return has("personal", words) or any(has(form, words) if form == "news" else opens(form, words) for form in forms)


def condition_of(instruction: str) -> str | None:
    """The words that limit an instruction, as "when I ask about money" in "Show totals when I ask about money"."""
    found = pattern("condition", instruction).search(instruction.replace("’", "'"))
    return instruction[found.start() : found.end()].strip() if found else None


def key_of(text: str, prefix: str = "said") -> str:
    """The same words get the same key, so saying a thing again does not multiply it."""
    words = " ".join(text.casefold().split()).rstrip(".!。！")
    return f"{prefix}-{hashlib.blake2b(words.encode(), digest_size=8).hexdigest()}"


@functools.lru_cache(maxsize=4096)
def wording(statement: str) -> tuple[str, ...]:
    """It is the same for "I'm a vegan" and "Remember: I am vegan!"."""
    return tuple(word for word in re.findall(r"\w[\w+#]*", gist(statement).casefold()) if word not in ("a", "an"))


@functools.lru_cache(maxsize=4096)
def profile_fields(statement: str) -> dict[str, str]:
    """Any of name, location, occupation and project that the statement gives about the user in so many words."""
    found = {name: captured(match)[0] for name, match in matches("field", gist(statement)).items()}
    return {name: value for name, value in found.items() if value in statement.replace("’", "'")}
