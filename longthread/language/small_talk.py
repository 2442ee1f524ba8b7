"""Thanks, greetings and assent, in English and Chinese."""

import re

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
