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
# A wish that opens a clause, about what the speaker or some third party does, unless that is to hold or to tell.
_UNWILLING = re.compile(
    r"""\W*(?:(?:and|but|so|because)\ )?(?:i|we)\ (?:\w+\ )?(?:do(?:n['’]?t|\ not)|never)\ (?:\w+\ )?
    (?:(?:wanna|want\ to)\ (?!(?:be|have|keep|leave|hear|see|talk|discuss|share|remember)\b)
    | want\ (?:my|our|the)\ \w+\ to\ (?!(?:be|stay|remain|appear|show|come|get)\b))
    | \W*我们?.?不想(?![让要被我]|.{0,12}[提聊谈说听记留存])""",
    re.VERBOSE | re.IGNORECASE,
)
_ADDRESSING = re.compile(r"\b(?:your?|please|forget|delete|erase|remove)\b|[,;:，；你您请忘删]", re.IGNORECASE)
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
    return bool(_UNWILLING.match(sentence)) and not _ADDRESSING.search(sentence)


def asks_to_pretend(sentence: str) -> bool:
    return bool(_PRETENDING.match(sentence))
