"""The answer in a chat completion, without the reasoning that a model may put before it."""

import json
import re
from typing import Any

from longthread.language.reasoning import MARKERS
from longthread.records.base import storable

_OPENING, _CLOSING = (re.compile("|".join(map(re.escape, each)), re.I) for each in (MARKERS, MARKERS.values()))
_WRAPPING = re.compile(r"\A<answer>|(?:</answer>|<\|return\|>|<\|end\|>)\Z")
_STOPPED_SHORT = {
    "length": "was cut off at its token limit",
    "model_length": "was cut off at its token limit",
    "max_tokens": "was cut off at its token limit",
    "content_filter": "was stopped by a content filter",
}


class UnfinishedError(Exception):
    """The model did not get to the end of its answer. The text says why."""


def answer_in(completion: bytes) -> str:
    """Raises ValueError if this is no chat completion. Reasoning in a field of its own is never read."""
    try:
        choice = json.loads(completion)["choices"][0]
        if why := _STOPPED_SHORT.get(str(choice.get("finish_reason")).lower()):
            raise UnfinishedError(why)
        text = _text(choice["message"]["content"])
    except (LookupError, TypeError, AttributeError, RecursionError):
        raise ValueError("not a chat completion") from None
    # Some chat templates open the reasoning in the prompt, so that the reply has only its end.
    answer = _CLOSING.split(text)[-1].strip()
    if _OPENING.search(answer):
        raise UnfinishedError("ended while the model was still reasoning")
    return _WRAPPING.sub("", answer).strip()


def _text(content: Any) -> str:
    if isinstance(content, list):  # Mistral sends thinking and text as parts
        content = "".join(part["text"] for part in content if part["type"] == "text")
    return storable(content)
