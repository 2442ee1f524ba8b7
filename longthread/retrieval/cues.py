"""What the grammar of an input shows, in English and Chinese: question words, pronouns and conjunctions.

What an input is for cannot be told from a list of words. The probes learn that from examples.
"""

import re


def _cue(*alternatives: str) -> re.Pattern[str]:
    return re.compile("|".join(alternatives), re.IGNORECASE)


ASKS = _cue(
    r"[?？]",
    r"^\W{0,3}(?:what|when|where|who|whose|which|why|how|please)\b",
    r"^\W{0,3}(?:can|could|would|do|did|have|is|are|was|were) (?:you|i|we)\b",
    r"^\W{0,3}\w+ (?:me|us)\b",
    r"什么|怎么|哪|谁|多少|多久|[吗呢]\W{0,3}$|(?:告诉|帮|给)我|请",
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
STATES = _cue(
    r"^\W{0,3}(?:i|we|it|that|he|she|they|you)\b[^?？]*$", r"\b(?:should|shall|will|can) (?:i|we)\b", "[该要]"
)
"""The input tells something, or asks what is to be done."""
OF_TALK = _cue(
    r"\b(?:(?:talk|chat+|discuss|speak|say|tell|ask|mention|cover|happen|work|look|go|get|come|bring|remind|remember"
    r"|recall|recap|review|catch|list|give|show|help|need|raise|refresh)(?:e?d|ing|s)?|spoke|said|told|went|got|came|brought|done|deal|dealt"
    r"|summar\w+|overview|rundown|conversations?|sessions?|discussions?|topics?|subjects?|questions?|things?|stuff"
    r"|problems?|issues?|memory"
    r"|(?:any|every|some)thing|main(?:ly)?|busy|please|exactly|earlier|back|around|ever|quick(?:ly)?|together"
    r"|morning|afternoon|evening|night)\b|['’]s\b",
    r"聊天?|[谈讨]论|[对谈]话|话题|问题|内容|事情?|发生|总结|回顾|复盘|梳理|记得|告诉|提醒|主要|记录|情况|来着|一起|[上中下]午|[早晚]上",
    r"什么|[哪一]些|一下|时候|因为|[谈说讲问提做干忙弄搞唠找看忘把过些啥跟咱俩帮给请到起天儿]",
)
"""These words say that something was said or done, and not what."""
WANTS_TIME = _cue(
    r"\bwhen\b|\bhow long\b|\b(?:what|which) (?:date|day|month|year)\b", "什么时候|哪[天年]|几[月号]|多久"
)
WANTS_NUMBER = _cue(r"\bhow (?:many|much|old|often)\b", "多少|几[个次岁]")
WANTS_ORDER = _cue(r"\bin order\b(?! to)|\b(?:order|sequence) (?:of|in which)\b|chronolog|timeline", "顺序|先后|时间线")
ABOUT_ASSISTANT = _cue(
    r"\b(?:did|had|were) you\b|\byou(?:['’]ve| have| had)? (?:\w+ed|said|told|gave|wrote)\b",
    r"你.{0,6}(?:说|推荐|建议|告诉|提到|给|写)",
)
"""The assistant is the subject of a verb in the past."""
LOOKS_BACK = _cue(
    r"\b(?:did(?:n['’]?t)?|was|were|came|went|we['’]ve|have we|(?:we|(?:what|which)\b.{0,60}) \w+ed|why|how come"
    r"|ever|so far|earlier|back then|last time)\b|为什么|为啥|[之以]前|上次|当时"
)
ABOUT_OUTPUT = _cue(r"\b(?:output|logs?\b|print|report|warning|fail|trace)|error|输出|日志|报错|失败")
ABOUT_NOW = _cue(
    r"\b(?:this(?! (?:morning|week|month))|these|those|above|here|now|(?:can|could) (?:you|we))\b|这[个些里]|上面|现在"
)
NUMBER_OR_DENIAL = _cue(r"\d|n['’]t\b|\b(?:no|not|never|cannot|without)\b", "[不没别无一二两三四五六七八九十百千万]")
FILLERS = {"a", "an", "the", "just", "really", "so", "again", "please", "oh", "well", "also", *"啊呢吧呀哦"}
"""Words that can be left out of a sentence without changing what it says."""
