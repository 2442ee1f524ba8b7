"""The sentences of a message that someone wrote as talk, apart from the data, logs and markup among them."""

import re
from collections.abc import Iterator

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


def holds_json(text: str) -> bool:
    return bool(_JSON.search(text))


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
