"""What a text's form shows: which sentences are talk and not data or markup, which are small talk, and its traits."""

import re
from collections.abc import Iterator
from enum import IntFlag

from longthread.language.sentences import sentences, without_code
from longthread.language.terms import CJK

_JSON = re.compile(r"""["'][^"'\n]{1,60}["']\s*:\s*(?:["'\[{]|-?\d[\d.]*\s*(?:[,}]|$)|true|false|null)|\[\s*\{""")
_OUTPUT = re.compile(
    r"""\s*(?:
        [{}\]|➜$] | <[/!]?\w | \[[^\]\n]{1,40}\](?!\()     # brackets, tables, prompts, markup, a log's tag
        | at\ (?:async\ |new\ )?\S+(?:\ \(|:\d) | File\ " | Traceback\b      # stack frames
        | (?:\w*Error|\w*Exception|fatal|error|warning):\  | (?:ERROR|WARN|WARNING|INFO|DEBUG)\b
        | (?:[\d-]{10}[T ])?\d\d:\d\d:\d\d | \w+\(\{       # time stamps, calls
        | [-+]\ +\d+\ +[-+*] | @@\ | diff\ --              # diffs
    )""",
    re.VERBOSE,
)
_ELEMENT = re.compile(r"^\s*<([a-z][\w-]{0,40})>.*?(?:</\1>|\Z)", re.DOTALL | re.MULTILINE)
_WORD = re.compile(rf"[(\"“‘'*]*[^\W\d_]+(?:[-'’][^\W_]+)*[.,;:!?)\"”’'*]*|.*[{CJK}].*")
_LEAST_WORDS = 0.4
_RUN_OF_WORDS = re.compile(rf"(?<!\w)(?:[^\W\d_]+[,.:]? ){{4,}}|[{CJK}，。]{{6,}}")

BULK = 1 << 16
"""Stored among a chunk's traits: it is a tool's code, data or log, which gets keywords and no dense vector."""


def holds_json(text: str) -> bool:
    return bool(_JSON.search(text))


def is_mostly_words(text: str) -> bool:
    return 2 * sum(map(len, _RUN_OF_WORDS.findall(text))) >= len(text)


def prose(text: str) -> Iterator[str]:
    for paragraph in re.split(r"\n\s*\n", _ELEMENT.sub("\n", without_code(text))):
        lines = [line for line in paragraph.split("\n") if line.strip()]
        output = [at for at, line in enumerate(lines) if _is_output(line)]
        if len(output) > 1:  # a log has plain sentences among its other lines
            del lines[output[0] : output[-1] + 1]
        for line in lines:
            if not _OUTPUT.match(line):
                yield from (each for each in sentences(line) if not _is_output(each))


def _is_output(text: str) -> bool:
    tokens = text.split()
    words = sum(bool(_WORD.fullmatch(token)) for token in tokens)
    return bool(_OUTPUT.match(text)) or holds_json(text) or words < _LEAST_WORDS * len(tokens)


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


_THANKS = (
    r"thanks?|thank you|thx|ty|cheers|hi|hello|hey|bye|goodbye|good (?:morning|night)|see you|so much|very much|a lot"
    r"|lol|谢谢你?|多谢|感谢|你好|再见|晚安|早上好|哈哈+|辛苦了"
)
_ASSENT = (
    r"ok(?:ay)?|yes|yeah|yep|no|sure|great|cool|nice|perfect|got it|sounds good|please"
    r"|好的?|嗯+|行|可以|是的|对|明白了?|收到|知道了|太好了"
)
_GO_AHEAD = "go on|go ahead|continue|do it|继续"
_SMALL_TALK = re.compile(rf"(?<![a-z])(?:{_THANKS}|{_ASSENT}|{_GO_AHEAD})(?![a-z])", re.IGNORECASE)
_COURTESY, _ASKS_FOR_MORE = re.compile(_THANKS, re.IGNORECASE), re.compile(_GO_AHEAD, re.IGNORECASE)


def is_pleasantry(text: str) -> bool:
    """Nothing but thanks, greetings or assent: there is nothing to search for."""
    return len(text) < 60 and not re.search(r"\w", _SMALL_TALK.sub("", text))


def is_courtesy(text: str) -> bool:
    """Only thanks or a greeting, which asks for no more work."""
    return is_pleasantry(text) and bool(text.strip()) and not re.search(r"\w", _COURTESY.sub("", text))


def is_go_ahead(text: str) -> bool:
    """A pleasantry that asks for more work, such as "yes, go on"."""
    return is_pleasantry(text) and bool(_ASKS_FOR_MORE.search(text))
