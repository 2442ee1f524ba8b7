"""Recognises a chat that no reader takes, so that it is refused and not mistaken for notes or a table."""

import re

_BEFORE = r"""(?:^[\W_]{0,8}|"(?:role|sender|author|from|speaker|type)": ?"|\d[\]) -]{1,3})"""
_AFTER = r"""(?: said)?[*_\]]{0,3}(?:[ \t]*[:：]|"| \([^()\n]{1,60}\)|[*_ \t\r]*$)"""
_PERSON, _MODEL = (
    re.compile(f"{_BEFORE}(?:{names}){_AFTER}", re.I | re.M)
    for names in (
        "user|human|you|me|prompt|用户|我",
        r'assistant|ai|bot|model(?=")|response|(?:chat)?gpt[\w.-]{0,12}|claude|gemini|copilot|cursor|deepseek|助手',
    )
)
# A messenger's export: each line has a date, a time and a name.
_DATED_LINE = re.compile(r"^\W{0,2}\d{1,4}[./-]\d\d?[./-]\d{1,4},? \d\d?:\d\d[^\n]{0,12}(?:\]| -) [^:\n]{1,40}: ", re.M)


def names_a_speaker(text: str) -> bool:
    return bool(_PERSON.search(text) or _MODEL.search(text))


def looks_like_chat(text: str) -> bool:
    return bool(_PERSON.search(text) and _MODEL.search(text)) or bool(_DATED_LINE.match(text))
