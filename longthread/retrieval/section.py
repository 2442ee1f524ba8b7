"""A section of the context, and the fitting of lines into one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from longthread.language.frames import Frame, frame
from longthread.language.tokens import TokenCounter

T = TypeVar("T")


@dataclass(frozen=True)
class Section:
    messages: Sequence[dict[str, Any]] = ()
    tokens: int = 0


def framed(
    name: Frame, items: Sequence[T], show: Callable[[list[T]], str], room: int, counter: TokenCounter
) -> tuple[Section, list[T]]:
    """A frame around those of `items`, taken in order, that fit in `room`; and which they are."""
    if items and len(text := show(list(items))) <= 8 * room:
        message = frame(name, text)
        if (tokens := counter.message(message)) <= room:
            return Section([message], tokens), list(items)
    taken = []
    left = room - counter.message(frame(name, ""))
    for item in items:
        if left > 0 and len(text := show([item])) <= 16 * left and (cost := counter.count(text + "\n")) <= left:
            taken.append(item)
            left -= cost
    while taken:
        message = frame(name, show(taken))
        if (tokens := counter.message(message)) <= room:
            return Section([message], tokens), taken
        taken.pop()
    return Section(), []
