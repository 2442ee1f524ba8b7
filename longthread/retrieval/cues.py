"""What the wording of an input shows about its intent, in English and Chinese."""

import re


def _cue(*alternatives: str) -> re.Pattern[str]:
    return re.compile("|".join(alternatives), re.IGNORECASE)


_HAVE = "(?:['’]ve| have| had)?"

ASKS = _cue(
    r"[?？]",
    r"^\W{0,3}(?:what|when|where|who|whose|which|why|how)\b",
    r"^\W{0,3}(?:can|could|would|do|did|have|is|are|was|were) (?:you|i|we)\b",
    r"^\W{0,3}(?:please )?(?:tell|remind|list|show|give|find|explain|summari[sz]e|recap|recall|sum up|describe)\b",
    r"什么|怎么|哪|谁|多少|多久|[吗呢]\W{0,3}$|告诉我|列出|总结|帮我|请问",
)
CONTINUES = _cue(
    r"^\W{0,3}(?:and|but|so|then|also|what about|how about|what else|same for|how come)\b",
    r"^(?:那|然后|还有|后来|再|所以)|呢\W{0,3}$",
)
POINTS_BACK = _cue(
    r"\b(?:it|its|they|them|their|he|she|him|her|his|those|these|the same)\b",
    r"(?<!\bis )(?<!\bare )\bthere\b(?! (?:is|are|was|were)\b)",
    r"\b(?:that|this)(?: one\b|\W{0,3}$| (?:is|was|cost|mean|happen|work|go|take|place|trip|time|day)\b)",
    r"(?<!其|吉)[他她它]|[那这](?:个|里|儿|次|家|边|些|件)",
)
OWN_THING = _cue(r"\b(?:my|our)\s+\w", "我们?的")
CHANGES_SUBJECT = _cue(
    r"\b(?:by the way|btw|anyway|unrelated|(?:different|another|new|separate) (?:topic|subject|question|note))\b",
    r"换个?话题|对了|顺便|另外|题外话",
)
REACHES_BACK = _cue(
    r"\b(?:remember|recall|remind|earlier|previous(?:ly)?|ago|so far|ever)\b",
    r"\b(?:last (?:time|week|month|year)|back (?:in|when))\b",
    r"\b(?:did|have|had|was|were) (?:i|we|you)\b",
    r"\b(?:what|when|where|who|which|how \w+) (?:\w+ ){0,3}?(?:did|was|were)\b",
    rf"\b(?:i|we|you){_HAVE} (?:said|told|mentioned|asked|discussed|decided|suggested|recommended|talked)\b",
    r"\b(?:what|when|where|who|which|how \w+)(?:['’]s| is| are| do| does| am) (?:my|our|i)\b",
    r"记得|之前|以前|上次|曾经|当时|那时|[说提聊讲去问做看]过|[上去前][个周年]|我的.{1,12}(?:什么|多少|哪|谁)",
)
SUMS_UP = _cue(r"\b(?:summar(?:y|i[sz]e)|sum up|recap|overview|catch me up)\b", "总结|概括|回顾|梳理")
WANTS_MANY = _cue(
    r"\b(?:list|all|every|each|order|sequence|timeline|history|story|progress(?:ed)?|evolved?|over time)\b",
    r"\b(?:how many|total)\b",
    r"\b(?:what|which) (?:\w+ )?\w+[^s\W]s (?:do|does|did|has|have|are|were)\b|\bwhat are\b",
    r"哪些|所有|全部|列出|顺序|经过|历程|几次|一共|都有",
    SUMS_UP.pattern,
)
ABOUT_ASKING = _cue(
    r"\b(?:tell|give|show|remind|remember|recall|mention|list|summar|recap|overview|discuss|conversation|talk)\w*",
    r"\b(?:please|order|sequence|detailed|thorough|comprehensive|everything|different|various|throughout|aspects|items)\b",
    "告诉|记得|提到|提过|列出|总结|概括|回顾|梳理|详细|所有|全部|顺序|对话|聊过|之前|曾经",
)
"""Words that say how to answer or where to look, rather than what about."""
WANTS_TIME = _cue(
    r"\bwhen\b|\bhow long\b|\b(?:what|which) (?:date|day|month|year)\b", "什么时候|哪[天年]|几[月号]|多久"
)
WANTS_NUMBER = _cue(r"\bhow (?:many|much|old|often)\b", "多少|几[个次岁]")
ABOUT_ASSISTANT = _cue(
    r"\b(?:did|had) you\b|\byour (?:advice|answer|suggestion|recommendation|explanation|plan|code)s?\b",
    rf"\byou{_HAVE} (?:said|told|gave|wrote|suggested|recommended|explained|mentioned|proposed|advised)\b",
    r"你.{0,6}(?:说|推荐|建议|告诉|提到|给|写)",
)

_THANKS = (
    r"thanks?|thank you|thx|ty|cheers|hi|hello|hey|bye|goodbye|good (?:morning|night)|see you|so much|very much|a lot"
    r"|lol|谢谢你?|多谢|感谢|你好|再见|晚安|早上好|哈哈+|辛苦了"
)
_ASSENT = (
    r"ok(?:ay)?|yes|yeah|yep|no|sure|great|cool|nice|perfect|got it|sounds good|go on|go ahead|continue|please|do it"
    r"|好的?|嗯+|行|可以|是的|对|继续|明白了?|收到|知道了|太好了"
)
_COURTESY = _cue(_THANKS)
_SMALL_TALK = _cue(rf"(?<![a-z])(?:{_THANKS}|{_ASSENT})(?![a-z])")


def is_pleasantry(text: str) -> bool:
    """Nothing but thanks, greetings or assent: there is nothing to search for."""
    return len(text) < 60 and not re.search(r"\w", _SMALL_TALK.sub("", text))


def is_courtesy(text: str) -> bool:
    """A pleasantry that, unlike "yes, go on", asks for no more work."""
    return is_pleasantry(text) and bool(_COURTESY.search(text))
