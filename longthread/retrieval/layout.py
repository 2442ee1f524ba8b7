"""Spend the routed budget on the window, the summaries and recall, passing on what one of them leaves."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from longthread.language.tokens import TokenCounter
from longthread.records.context import ContextRequest, Route
from longthread.retrieval import allocate
from longthread.retrieval.allocate import Marked, Selection
from longthread.retrieval.rank import Ranking
from longthread.retrieval.section import Section
from longthread.retrieval.summaries import SummaryReader
from longthread.retrieval.window import LARGE_RESULT_TOKENS, Block, Window

_NO_WINDOW = 2**31 - 1
_LEAST_AFTER_STEP = 0.6
_WORTH_WIDENING = 200


@dataclass(frozen=True)
class Layout:
    summaries: Section
    blocks: list[Block]
    recall: Selection

    @property
    def window(self) -> Section:
        return Section([message for block in self.blocks for message in block.messages], _tokens(self.blocks))

    def texts(self) -> dict[int, str]:
        """By message key, what the window and the recalled history show of it."""
        shown = {turn.pk: turn.text[: block.shown[turn.pk]] for block in self.blocks for turn in block.turns}
        for chunk in sorted(self.recall.chunks):
            shown[chunk.message_pk] = shown.get(chunk.message_pk, "") + chunk.text
        return shown


@dataclass(frozen=True)
class Budgeter:
    request: ContextRequest
    window: Window
    summaries: SummaryReader
    ranking: Ranking
    counter: TokenCounter

    def spend(self, route: Route, room: int) -> Layout:
        shares = {name: min(tokens, room) for name, tokens in route.shares.items()}
        if route.plan == "carry_on":
            return self._carry_on(shares, room)
        blocks, whole = self._fit(shares["window"])
        topic = self.ranking if route.plan == "sum_up" else None
        summaries = self._summaries(blocks, min(shares["summaries"], room - _tokens(blocks)), topic)
        if route.plan == "acknowledge":
            return Layout(summaries, blocks, Selection())
        recall = self._recall(blocks, room - summaries.tokens - _tokens(blocks))
        if whole or room - summaries.tokens - _tokens(blocks) - recall.tokens < _WORTH_WIDENING:
            return Layout(summaries, blocks, recall)
        # Recall ran out of candidates. The window takes what is left, and what it now shows need not be recalled.
        for reserved in (0, recall.tokens):
            wider, _ = self._fit(room - summaries.tokens - reserved)
            if self._recall_size(recall, wider) <= room - summaries.tokens - _tokens(wider):
                blocks = wider
                break
        if (fewer := self._summaries(blocks, shares["summaries"], topic)).tokens <= summaries.tokens:
            summaries = fewer
        return Layout(summaries, blocks, self._recall(blocks, room - summaries.tokens - _tokens(blocks)))

    def _carry_on(self, shares: dict[str, int], room: int) -> Layout:
        """The window starts where a stretch does, so the prompt changes in steps and caches keep hitting."""
        for_summaries = self._summaries([], shares["summaries"]).tokens
        blocks, whole = self._fit(max(room - for_summaries - shares["recall"], min(shares["window"], room)))
        step = self.summaries.stretch_after(blocks[0].seq) if blocks and not whole else None
        stepped = [block for block in blocks if step is not None and block.seq >= step]
        if self.request.window_messages is None and _tokens(stepped) > _LEAST_AFTER_STEP * _tokens(blocks):
            blocks = stepped
        summaries = self._summaries(blocks, min(shares["summaries"], room - _tokens(blocks)))
        left = room - summaries.tokens - _tokens(blocks)
        return Layout(summaries, blocks, self._recall(blocks, left if whole else min(left, shares["recall"])))

    def _fit(self, tokens: int) -> tuple[list[Block], bool]:
        cap = self.request.window_tokens
        return self.window.fit(tokens if cap is None else min(tokens, cap), self.request.window_messages)

    def _summaries(self, blocks: list[Block], room: int, topic: Ranking | None = None) -> Section:
        if "summaries" in self.request.without:
            return Section()
        return self.summaries.section(blocks[0].seq if blocks else _NO_WINDOW, room, topic)

    def _recall(self, blocks: list[Block], room: int) -> Selection:
        ordered = allocate.prioritise(self.ranking, room)
        marks = allocate.deduplicate(ordered, self.window.shown(blocks))
        return allocate.select(_excerpting_tools(marks), room, self.counter)

    def _recall_size(self, recall: Selection, blocks: list[Block]) -> int:
        """About what the same selection would take beside a wider window."""
        shown = self.window.shown(blocks)
        rest = sum(chunk.tokens for chunk in recall.chunks if shown.get(chunk.message_pk, 0) < chunk.end)
        return recall.tokens * rest // max(sum(chunk.tokens for chunk in recall.chunks), 1)


def _excerpting_tools(marks: Iterable[Marked]) -> Iterator[Marked]:
    """Of a large tool result only the best passages are recalled, or one log could fill the context."""
    spent: Counter[int] = Counter()
    for chunk, mark in marks:
        if mark is None and chunk.role in ("tool", "function"):
            mark = "ranked_too_low" if spent[chunk.message_pk] >= LARGE_RESULT_TOKENS else None
            spent[chunk.message_pk] += chunk.tokens
        yield chunk, mark


def _tokens(blocks: list[Block]) -> int:
    return sum(block.tokens for block in blocks)
