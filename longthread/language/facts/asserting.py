"""The forms of a sentence that keep it from being a claim or a request, however much its words sound like one."""

import re

_ASKING = re.compile(r"[?？]|(?:[吗呢]|了没有?|是(?:几.|哪.?|什么|多少))\W{0,3}$|([\u4e00-\u9fff]{1,2})不\1")
_IF = re.compile(r"^\W{0,3}(?:(?:what |even )?if|suppose|imagine|i wish)\b|如果|假如|要是|假设", re.IGNORECASE)
_REPORTED = re.compile(
    r"^(?!(?:i|as|like|that)\b|我说|就是说)[\w' ]{0,30}(?:\b(?:sa(?:id|ys)|told me|wrote)|说)[,，]", re.IGNORECASE
)
_REMINDING = re.compile(
    r"(?:n'?t|not|never) (?:you |ever |to )*(?:forget|delete|erase|remove)|(?:别|不[要能许可])[^，,]{0,12}[忘删]", re.I
)
_UNWILLING = re.compile(
    r"\b(?:i|we) (?:\w+ )?(?:do(?:n['’]?t| not)|never) (?:\w+ )?wan(?:t|na)\b(?! (?:you|u)\b)"
    r"|我们?.?不(?:想|希望|愿意)(?!.{0,2}[你您])",
    re.IGNORECASE,
)
_OF_RECORDS = re.compile(
    r"\b(?:remember|remind|memor|mention|record|log(?:ged|s)\b|stored|saved|kept|retained|known|brought up|on file"
    r"|forget|delete|erase)|[记忘存提删]|保留|留着|知道",
    re.IGNORECASE,
)
_PRETENDING = re.compile(r"(?:please |now,? |let'?s )*(?:pretend|role-?play)\b|请?你?来?(?:扮演|假装)", re.IGNORECASE)


def is_asserted(sentence: str, kind: str) -> bool:
    """An instruction may be put as a question, and may have a condition."""
    doubtful = kind != "instruction" and (_ASKING.search(sentence) or _IF.search(sentence))
    return not doubtful and not _REPORTED.search(sentence)


def is_reminder(sentence: str) -> bool:
    """As "Don't forget my address" is, which has all the words of a request to forget."""
    return bool(_REMINDING.search(sentence))


def is_worry(sentence: str) -> bool:
    """As "I don't want to miss my train" is. It sounds like "I don't want my route stored", but asks for nothing."""
    return bool(_UNWILLING.search(sentence)) and not _OF_RECORDS.search(sentence)


def asks_to_pretend(sentence: str) -> bool:
    return bool(_PRETENDING.match(sentence))
