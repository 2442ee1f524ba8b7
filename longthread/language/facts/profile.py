"""The profile fields that a statement gives in so many words."""

import re

from longthread.language.facts import chinese
from longthread.language.facts.english_rules import I_AM, NOT_A_NAME, OCCUPATION, PROJECT, PROPER
from longthread.language.facts.statement import Statement

_PROPER_NOUN = (
    rf"(?:(?:Dr|Mr|Mrs|Ms|St)\. )?{PROPER}[\w'-]*(?: (?:(?:de|da|van|von|del|upon) )?(?!I\b){PROPER}[\w'-]*){{0,3}}"
)
_PLACE = rf"(?P<value>{_PROPER_NOUN}(?:, (?!I\b){_PROPER_NOUN})?)"
_UNTIL_PAUSE = r"(?=$|[,;!]|\.(?:\s|$)| (?:and|but|that|which|using|with|since)\b)"
_END = "(?=$|[，,。！；])"
_LATER_CLAUSE = "(?:我(?:叫|是|今年|住|来自|的名字)(?:[^，,有]*[，,]){1,4} ?(?:现在|目前)?)"

_PATTERNS = {
    "name": (
        rf"my (?:first |full )?name(?:'s| is) (?P<value>{_PROPER_NOUN}|\w+(?=[.!]?$))",
        rf"(?:(?:from now on,? |please |just |always |you can )*call me|i go by) (?P<value>{_PROPER_NOUN})",
        rf"{I_AM}(?:called )?(?!{NOT_A_NAME})(?P<value>{_PROPER_NOUN})(?=$|[,.!]| and\b| from\b)",
        f"(?:我的?名字(?:叫|是)|我名?叫做?|(?:以后|请|你|也|就|可以)*叫我) ?(?P<value>{chinese.NAME})"
        f"(?<![吧好行就了])(?:就[好行]了?|吧)?{_END}",
        f"我是(?P<value>{chinese.SURNAME}[^，,。！]{{1,2}})(?<![的人生员师户理]){_END}",
    ),
    "location": (
        rf"(?:i|we)(?:'ve| have)? (?:\w+ly |now |just |still )?"
        rf"(?:live in|(?:moved|relocated) (?:from {_PROPER_NOUN} )?to) (?:the )?{_PLACE}",
        rf"{I_AM}(?:an? [\w -]{{1,50}},? )?(?:based|living) in (?:the )?{_PLACE}",
        f"(?:{chinese.SELF}家?|{_LATER_CLAUSE})(?:居?住在|定居在|生活在|搬[到来]了?)"
        f"(?P<value>[^，,。！了]{{2,12}})了?{_END}",
    ),
    "occupation": (
        rf"(?:i (?:\w+ly |now )?work|{I_AM}working) as an? (?P<value>[\w /-]{{2,50}}?)"
        rf"(?:{_UNTIL_PAUSE}|(?= (?:at|in|for)\b))",
        rf"{I_AM}(?:{_PROPER_NOUN}, )?(?:an?|the) (?:\d+-year-old )?"
        rf"(?!(?:\w+ )?(?:retired|former|aspiring|\w*(?:fection|ptim|ssim|eal)ist)\b)"
        rf"(?P<value>(?:(?!(?:of|to|with|for|at|in)\b)[\w+#/-]+ ){{0,3}}{OCCUPATION})",
        f"(?:{chinese.SELF}|{_LATER_CLAUSE})是(?:一?[名个位])?"
        f"(?P<value>[^，,。！的]{{0,10}}{chinese.OCCUPATION}){_END}",
        f"我的(?:职业|工作)是(?:一?[名个位])?(?P<value>[^，,。！]{{2,12}}){_END}",
    ),
    "project": (
        rf"{PROJECT}(?P<value>.{{3,120}}?){_UNTIL_PAUSE}",
        rf"(?:my|our) (?:current |main )?project is (?:called )?(?P<value>.{{2,120}}?){_UNTIL_PAUSE}",
        f"{chinese.PROJECT}(?P<value>[^，,。！]{{2,40}})",
        "我们?的项目叫做? ?(?P<value>[^，,。！]{2,40})",
    ),
}
_FIELDS = {field: [re.compile(pattern, re.IGNORECASE) for pattern in group] for field, group in _PATTERNS.items()}


def profile_fields(statement: Statement) -> dict[str, str]:
    """Any of name, location, occupation and project that the statement plainly gives about the user."""
    plain = statement.text.replace("’", "'")
    fields = {}
    for field, patterns in _FIELDS.items():
        if match := next(filter(None, (pattern.match(plain) for pattern in patterns)), None):
            fields[field] = statement.text[match.start("value") : match.end("value")].strip()
    return fields
