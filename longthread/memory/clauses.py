"""Cuts what a user typed into clauses, leaving out what they paste, fence or quote as far as its form shows."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from longthread.language.sentences import sentence_spans
from longthread.memory.grammar import has, opens, pattern

_QUOTED = "\ufffc"
"""Stands for each character inside quotation marks, so that offsets hold and no rule reads those words."""

_LONGEST_TYPED = 4000  # more prose than this in one message was pasted, and only its first line is the writer's
_LONGEST_SENTENCE = 700
_MOST_CLAUSES = 100
_MOST_MARKS = 5000  # a message with more tags and fences is a file

_OWN_FRAME = re.compile(
    r"<(/?)(?:recalled_history|summaries|memories|task_state|earlier_(?:message|work))\b>?", re.IGNORECASE
)
_MARKUP = re.compile(
    r"""(?P<fence>```|~~~|\"\"\"|''')
    | <(?P<closing>/)?(?P<tag>[A-Za-z\u4e00-\u9fff][\w:.-]{0,60}+)(?:\s[^<>]{0,500}+)?>
    | (?P<rest><\||<<SYS>>|\[INST\]|<!--|<!\[CDATA\[)""",
    re.VERBOSE | re.IGNORECASE,
)
_QUOTATION = re.compile(
    r""""[^"]*+"? | “[^”]*+”? | 「[^」]*+」? | 『[^』]*+』? | «[^»]*+»? | 《[^》\n]{0,80}+》 | `[^`\n]{0,300}+`
    | (?<![\w'’])['‘](?=\w)(?:[^'’\n]|(?<=\w)['’](?=[a-z])){1,600}+['’]""",
    re.VERBOSE,
)
_INCHES = re.compile(r"""(?<=\d['’]\d)"|(?<=\d['’]\d\d)"|(?<=\s\d\d)"(?=\s)""")

_LETTER = re.compile(r"\n(?:(?:best|kind|warm) (?:regards|wishes)|regards|sincerely|yours \w+|best),? ?\n|\n此致", re.I)
_NOT_PROSE = re.compile(
    r"[ ]{4}|\t|[ ]{0,3}(?:[>＞|{}\[$]|//|/\*|--|\d{4}-\d\d-\d\d|\d\d:\d\d|(?:INFO|WARN|ERROR|DEBUG))"
)
_BULLET = re.compile(r"(?:[-*•]|\d{1,2}[)、])\s*")


class Clause(NamedTuple):
    start: int
    end: int
    plain: str
    """Its words, with quotations blanked."""


def clauses(text: str) -> list[Clause]:
    """The clauses of the writer's own sentences, in order and without overlaps."""
    found = (
        Clause(offset + start, offset + end, sentence[start:end])
        for offset, sentence in _own_sentences(text)
        for start, end in _spans(sentence)
        if any(map(str.isalpha, sentence[start:end]))
    )
    return list(islice(found, _MOST_CLAUSES))


def _spans(sentence: str) -> Iterator[tuple[int, int]]:
    """A clause is not cut from words that it depends on: a condition or a report before it, or what "it" means."""
    start = 0
    if label := pattern("label", sentence).match(sentence):
        yield 0, len(label[0].rstrip())
        start = label.end()
    for joint in pattern("joint", sentence).finditer(sentence, start):
        before, after = sentence[start : joint.start()], sentence[joint.end() :]
        if not opens("depends", after) and (opens("asks", after) or not has("governs", before)):
            yield start, start + len(before.rstrip())
            start = joint.end()
    yield start, len(sentence)


def _own_sentences(text: str) -> Iterator[tuple[int, str]]:
    """The offset and words of each typed sentence, with quotations blanked and apostrophes made plain."""
    text = _without_recalled(text)
    spans = [(start, end) for start, end in _outside_markup(text) if text[start:end].strip()]
    if sum(end - start - text.count("\n", start, end) for start, end in spans) > _LONGEST_TYPED:
        start, end = spans[0]
        line_end = text.find("\n", start, min(end, start + _LONGEST_SENTENCE))
        spans = [(start, line_end)] if line_end > 0 else []
    typed = ((start, _INCHES.sub("″", text[start:end])) for start, end in spans)
    pieces = [(at, _QUOTATION.sub(lambda found: _QUOTED * len(found[0]), each).replace("’", "'")) for at, each in typed]
    if any(_LETTER.search(piece) for _, piece in pieces):
        return
    for offset, piece in pieces:
        for start, sentence in _prose(piece):
            yield offset + start, sentence


def _without_recalled(text: str) -> str:
    """Blanks all from the first of Longthread's own frames to the last, however they are nested, fenced or cut off."""
    if not (tags := list(_OWN_FRAME.finditer(text))):
        return text
    closing = sum(bool(tag[1]) for tag in tags)
    start = 0 if tags[0][1] or 2 * closing > len(tags) else tags[0].start()
    end = tags[-1].end() if tags[-1][1] and 2 * closing >= len(tags) else len(text)
    return text[:start] + "\n" * (end - start) + text[end:]


def _outside_markup(text: str) -> list[tuple[int, int]]:
    """The spans that lie in no fence and no frame. A frame runs to its last closing tag, or to the end without one."""
    marks = list(islice(_MARKUP.finditer(text), _MOST_MARKS))
    if len(marks) == _MOST_MARKS:
        return []
    last_closing = {mark["tag"].lower(): mark.end() for mark in marks if mark["closing"]}
    spans: list[tuple[int, int]] = []
    position = 0
    for mark in marks:
        if mark.start() < position:
            continue
        if mark["closing"]:  # its opening tag was cut off, so all that came before was inside
            spans, position = [], mark.end()
        elif (end := _end_of_block(text, mark, last_closing)) is not None:
            spans.append((position, mark.start()))
            position = end
    return [*spans, (position, len(text))]


def _end_of_block(text: str, mark: re.Match[str], last_closing: dict[str, int]) -> int | None:
    """Where the block that the mark opens ends; None for a tag that is merely mentioned ("never use <br>")."""
    if fence := mark["fence"]:
        closing = text.find(fence, mark.end())
        return len(text) if closing < 0 else closing + len(fence)
    if mark["rest"]:
        return len(text)
    name = mark["tag"].lower()
    if last_closing.get(name, 0) > mark.end():
        return last_closing[name]
    mentioned = text[mark.start() - 1 : mark.start()] == " " and text[mark.end() : mark.end() + 1] in " .,"
    return None if mentioned else len(text)


def _prose(piece: str) -> Iterator[tuple[int, str]]:
    for start, end in sentence_spans(piece):
        line = piece.rfind("\n", 0, start) + 1
        if piece.startswith("#", line):  # a heading opens a document
            return
        if bullet := _BULLET.match(piece, start, end):
            start = bullet.end()
        if 0 < end - start <= _LONGEST_SENTENCE and not _NOT_PROSE.match(piece, line):
            yield start, piece[start:end]
