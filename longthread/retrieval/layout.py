"""Share the room between the window, the summaries and recall. Everything has been read by now, so there is no I/O."""

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass

from longthread.language.tokens import TokenCounter
from longthread.retrieval import allocate
from longthread.retrieval.allocate import Offer, Selection
from longthread.retrieval.section import Section
from longthread.retrieval.summaries import Entry, summaries_section
from longthread.retrieval.window import Block, tokens_of


@dataclass(frozen=True)
class Material:
    """What the three sections can draw on."""

    assured: list[Block]
    """The window that comes whatever else is wanted."""
    widest: list[Block]
    """The window if there is room for it."""
    elsewhere: Mapping[int, int]
    """By message key, how many of its characters the context shows apart from these sections."""
    summaries: list[Entry]
    summaries_share: int
    offer: Offer


@dataclass(frozen=True)
class Layout:
    summaries: Section
    blocks: list[Block]
    recall: Selection

    @property
    def window(self) -> Section:
        return Section([message for block in self.blocks for message in block.messages], tokens_of(self.blocks))

    def texts(self) -> dict[int, str]:
        """By message key, what the window and the recalled history show of it."""
        shown = {turn.pk: turn.text[: block.shown[turn.pk]] for block in self.blocks for turn in block.turns}
        for chunk in sorted(self.recall.chunks):
            shown[chunk.message_pk] = shown.get(chunk.message_pk, "") + chunk.text
        return shown


def lay_out(material: Material, room: int, counter: TokenCounter) -> Layout:
    """First the assured window, then summaries, then what is worth recalling. The window widens into what is left."""

    def beside(blocks: list[Block]) -> Layout:
        left = room - tokens_of(blocks)
        summaries = summaries_section(material.summaries, blocks, min(material.summaries_share, left), counter)
        shown = {**material.elsewhere, **{pk: length for block in blocks for pk, length in block.shown.items()}}
        return Layout(summaries, blocks, allocate.select(material.offer, shown, left - summaries.tokens, counter))

    narrow, widest = beside(material.assured), material.widest
    starts = range(len(widest) - len(material.assured) + 1)
    at = bisect_left(starts, True, key=lambda at: tokens_of(widest[at:]) + _needed_beside(widest[at:], narrow) <= room)
    wider = widest[at:] if at in starts else []
    return beside(wider) if tokens_of(wider) > tokens_of(narrow.blocks) else narrow


def _needed_beside(blocks: list[Block], narrow: Layout) -> int:
    """About what the summaries and recall would take beside a wider window, which holds some of the same text."""
    shown = {pk: length for block in blocks for pk, length in block.shown.items()}
    chunks = narrow.recall.chunks
    rest = sum(chunk.tokens for chunk in chunks if shown.get(chunk.message_pk, 0) < chunk.end)
    return narrow.summaries.tokens + narrow.recall.tokens * rest // max(sum(chunk.tokens for chunk in chunks), 1)
