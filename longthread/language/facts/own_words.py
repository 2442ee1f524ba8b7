"""The sentences of a message in which its writer speaks as themselves, and not what they paste, quote or act."""

import re
from collections.abc import Iterator
from itertools import islice

from longthread.language.sentences import sentence_spans

QUOTED = "\ufffc"
"""Stands for each character inside quotation marks, so that offsets hold and no rule reads those words."""

_LONGEST_TYPED = 4000  # more prose than this in one message was pasted, and only its first line is the writer's
_LONGEST_SENTENCE = 700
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

# The whole message is a prompt for a model, a game, or material that it asks to have worked on.
_NOT_IN_EARNEST = re.compile(
    r"""(?:^|(?<=[.!?:\n])\s?)(?:you\s are|you're|you\s will\s be)\s(?:now\s)?
        (?:(?:an?|the|my)\s(?:[\w-]+,?\s){0,5}?(?:assistant|ai|bot|chatbot|model|agent|expert|tutor|translator|engineer
            |developer|editor|writer|reviewer|coach|teacher|analyst|specialist|advis[eo]r|character)\b
        | (?-i:[A-Z])[\w-]*,\s(?:an?|the)\s)
    | (?:^|(?<=[.!?\n])\s?)(?:you\s are\s(?:an?|now)|your\s(?:role|task|job)\s is|act\s as|play\s the|pretend)\b
    | \b(?:role[- ]?play(?:ing)?\b(?!\s games?)|let'?s\s(?:pretend|play\s a)|in\s character|you\s to\s act\s as
        |pretend\s(?:that|to|you|i|we)\b|(?:if|when|whenever)\s(?:the|a)\s(?:user|customer)\s(?:asks|says|requests|wants)
        |(?:greet|address|ask|tell|help|answer|remind|thank)\s the\s(?:user|customer)\b(?!\s(?:to\s log|data|id))
        |(?:this|these|your|previous|above)\s(?:system\s prompt|instructions)|just\s kidding|only\s joking)
    | \b(?:translate|proofread|rewrite|rephrase|reword|paraphrase|polish|correct|summari[sz]e|edit)
        \s(?:that\b|it\b|(?:the\s(?:\w+\s)?)?above|(?:this|these)(?:\s\w+){0,4}[.?!]*\s?\Z)
    | \b(?:is|are)\s(?:this|that|the\s above|these)(?:\s sentences?)?\s(?:grammatical|correct\s english)
    | \b(?:is|check|fix|correct)\s(?:my|the)\s(?:grammar|spelling|english)\b(?![^\n]{0,80}(?::|when))
    | \n(?:(?:best|kind|warm)\s(?:regards|wishes)|regards|sincerely|yours\s\w+|best),?\s?\n | \n此致
    | (?:^|(?<=[。！？\n：:]))你(?:现在)?是(?:一[个名位只款]|我的) | 扮演 | 假装 | 你的(?:任务|角色|职责)是
    | (?:如果|当)用户 | 开玩笑的 | (?:上面|以上|上述|前面)[^。\n]{0,12}(?:翻译|润色|改写|修改|校对|语病)
    | (?:翻译|润色|改写|修改|校对)(?:一下)?(?:上面|以上|上述)
    | (?:翻译[成为]..|润色|改写|校对|语病|怎么翻译|[英日法德][语文]怎么说)[^。：:\n]{0,8}[。？?]?\Z""",
    re.VERBOSE | re.IGNORECASE,
)
# From the start of this sentence on, the message is someone else's text or make-believe.
_HANDS_OVER = re.compile(
    r"""^(?:(?:please|can\s you|could\s you|help\s me|now)\s){0,3}
        (?:translate|proofread|rewrite|rephrase|reword|paraphrase|polish|summari[sz]e|imagine|suppose|assume)\b
    | ^(?:let'?s\s(?:say|imagine|suppose|assume)|hypothetically|say\s(?:that\s)?i\b|once\s upon|dear\s|to\s whom)
    | \bhow\s(?:do|would|can)\s(?:you|i)\s(?:say|translate)\b | (?:怎么|如何)(?:翻译|用.[语文]说) | .[语文]怎么说
    | \b(?:the\s following|(?:text|message|e-?mail|letter|draft|note|bio|post|essay|paragraph)\s below)\b
    | \b(?:this|these|here(?:'s|\s is|\s are)|below\s is)\s(?:is\s)?(?:(?:an?|the|my|his|her|their|some)\s)?
        (?:[\w'-]+\s){0,2}?(?:text|message|e-?mail|letter|draft|note|bio|post|essay|paragraph|sentence|passage|article
            |story|poem|review|transcript|log|prompt|document|excerpt|script|lyrics|r[eé]sum[eé]|cv)s?\b
    | \b(?:wrote|writes|said|says|reads|replied|told\s me|sent\s(?:me\s)?this)(?:\s this)?[.,]?$
    | ^(?:-{2,}\s?(?:forwarded|original)|begin\s forwarded|traceback\s\()
    | ^(?:请|麻烦)?你?(?:帮我|帮忙)?(?:翻译|润色|改写|校对|假设|假如|假定|想象|设想) | ^(?:尊敬的|亲爱的|各位)
    | (?:下面|以下|下列|这)(?:是|的)?[这一]?[段篇封句则] | 以下是 | 下面是 | 如下""",
    re.VERBOSE | re.IGNORECASE,
)
_COLON = re.compile(r"：|:(?!\d|//|[()DP]\B|[DP]\b)")
_ABOUT_THE_WRITER = re.compile(
    r"""(?:\b(?:remember|note|fyi|btw|by\s the\s way|reminder|important|update|correction|context|background|news|ps
        |about\s(?:me|myself)|things?|rules?|preferences?|in\s mind|now\s on|going\s forward|future|reference|record)
        (?:\s(?:this|that|these))?
    | 记住|记一下|注意|对了|另外|补充|提醒|更正|介绍|关于我|要求|规则|规矩|背景|以后|现在[起开]始?)
    (?:一下|自己|这?一?点)?$""",
    re.VERBOSE | re.IGNORECASE,
)
_OPENS_A_LIST = re.compile(
    r"^(?:i|my)\s(?!.*\b(?:wr[io]te|sa(?:id|ys)|got|sent|found|text|draft)\b)|^我(?:有|喜欢|的爱好)", re.I
)
_NOT_PROSE = re.compile(
    r"[ ]{4}|\t|[ ]{0,3}(?:[>＞|{}\[$]|//|/\*|--|\d{4}-\d\d-\d\d|\d\d:\d\d|(?:INFO|WARN|ERROR|DEBUG))"
)
_BULLET = re.compile(r"(?:[-*•]|\d{1,2}[)、])\s*")


def own_sentences(text: str) -> Iterator[tuple[int, str]]:
    """The offset and words of each such sentence, with quotations blanked and apostrophes made plain."""
    first, last = _recalled_context(text)
    spans = [
        span
        for start, end in _outside_markup(text[:first] + " " * (last - first) + text[last:])
        for span in ((start, min(end, first)), (max(start, last), end))
        if span[0] < span[1]
    ]
    if sum(end - start for start, end in spans) > _LONGEST_TYPED:
        start, end = spans[0]
        line_end = text.find("\n", start, min(end, start + _LONGEST_SENTENCE))
        spans = [(start, line_end)] if line_end > 0 else []
    pieces = [(start, _blank_quotations(text[start:end])) for start, end in spans]
    if any(_NOT_IN_EARNEST.search(piece.strip()) for _, piece in pieces):
        return
    for offset, piece in pieces:
        for start, sentence in _prose(piece):
            yield offset + start, sentence


def _recalled_context(text: str) -> tuple[int, int]:
    """The span from the first of Longthread's own frames to the last, however they are nested, fenced or cut off."""
    start, end, depth = None, 0, 0
    for tag in _OWN_FRAME.finditer(text):
        depth += -1 if tag[1] else 1
        if depth < 0:
            start, depth = 0, 0
        start, end = tag.start() if start is None else start, tag.end()
    return start or 0, len(text) if depth else end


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
    mentioned = text[mark.start() - 1 : mark.start()] == " " and text[mark.end() : mark.end() + 1] in (
        "",
        " ",
        ".",
        ",",
    )
    return None if mentioned else len(text)


def _blank_quotations(piece: str) -> str:
    def blank(match: re.Match[str]) -> str:
        return QUOTED * len(match[0])

    return _QUOTATION.sub(blank, _INCHES.sub("″", piece)).replace("’", "'")


def _prose(piece: str) -> Iterator[tuple[int, str]]:
    """The sentences up to the point, if any, at which the writer hands over to other text."""
    for start, end in sentence_spans(piece):
        line = piece.rfind("\n", 0, start) + 1
        if piece.startswith("#", line):  # a heading opens a document
            return
        if _NOT_PROSE.match(piece, line):
            continue
        if bullet := _BULLET.match(piece, start, end):
            start = bullet.end()
        sentence = piece[start:end]
        if _HANDS_OVER.search(sentence):
            return
        if colon := _COLON.search(sentence):
            label = sentence[: colon.start()]
            if _ABOUT_THE_WRITER.search(label) and len(label) < 60:
                sentence = sentence[colon.end() :].lstrip()
            elif (
                not _OPENS_A_LIST.match(label)
                or re.search(r"\b(?:I|[Mm]y)\b|我", sentence[colon.end() :])
                or colon.end() == len(sentence)
            ):
                return
        if 0 < len(sentence) <= _LONGEST_SENTENCE:
            yield end - len(sentence), sentence
