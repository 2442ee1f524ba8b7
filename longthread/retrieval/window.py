"""The recent window: the latest turns as chat messages, with each tool exchange whole or absent."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, tee
from typing import Any

from longthread.language.frames import frame, without_frames
from longthread.language.tokens import TokenCounter
from longthread.records.base import storable, to_json
from longthread.records.messages import StoredMessage, call_arguments, text_of

LARGE_RESULT_TOKENS, EXCERPT_TOKENS = 1000, 300
MEDIA_CHARS = 16 << 20
"""Further back than this, an image is a placeholder. It costs few tokens, so the budget is no bound on its bytes."""
_DOCUMENT_TOKENS = 8000
_MOST_CHARS_A_TOKEN = 16
_RECENT_TURNS = 7
_LAST_EXCHANGES, _FEWEST_BLOCKS, _MOST_BLOCKS = 4, 8, 16  # a tool loop can have many blocks and no user turn
_SHORTEST_EXCERPT = 16
_MOST_SKIPPED = 500  # bounds the read when a session ends in a long run of turns that cannot be shown
_NOT_IN_NAMES = re.compile(r"[\s<|\\/>]")


@dataclass(frozen=True)
class Block:
    """Messages that enter the window together."""

    turns: tuple[StoredMessage, ...]
    messages: tuple[dict[str, Any], ...]
    tokens: int
    shown: dict[int, int]
    """By message key, how many characters of its text the model will see."""

    @property
    def seq(self) -> int:
        return self.turns[0].seq


def tokens_of(blocks: Iterable[Block]) -> int:
    return sum(block.tokens for block in blocks)


class Window:
    """Reads a session backwards, no further than it is asked to."""

    def __init__(
        self, newest_first: Iterator[StoredMessage], text: str, system: str | None, counter: TokenCounter
    ) -> None:
        self.recent = list(islice(newest_first, _RECENT_TURNS))
        """The last few turns, newest first."""
        said = text_of({"content": text})
        # A caller may store the input before asking for its context. It is shown once, as the input.
        stored_input = bool(self.recent) and self.recent[0].role == "user" and self.recent[0].text == said
        self._as_input = {self.recent.pop(0).pk: len(text)} if stored_input else {}
        self._counter = counter
        self._exchanges = _exchanges(chain(self.recent, newest_first), system)
        self._blocks: dict[int, Block] = {}

    def shown(self, blocks: Iterable[Block]) -> dict[int, int]:
        return self._as_input | {pk: length for block in blocks for pk, length in block.shown.items()}

    def fit(self, tokens: int, messages: int | None = None, *, last_only: bool = False) -> tuple[list[Block], bool]:
        """The latest blocks within the caps, oldest first, and whether `tokens` held all that was asked for.

        That is the whole session or, with `last_only`, its last several exchanges.

        A last exchange that is too long is shortened rather than left out, since the input most likely answers it.
        So is a pasted document anywhere, which would otherwise cut off all the talk before it.
        """
        taken: list[Block] = []
        uncut, asked = True, 0
        self._exchanges, newest_first = tee(self._exchanges)  # Each call starts from the end again.
        for turns in newest_first:
            if last_only and len(taken) >= (_FEWEST_BLOCKS if asked >= _LAST_EXCHANGES else _MOST_BLOCKS):
                break
            if tokens <= 0:
                return taken[::-1], False
            if messages is not None and (messages := messages - len(turns)) < 0:
                break
            block = self._whole(turns, tokens)
            if block is None or block.tokens > tokens:
                uncut = False
                if len(taken) < 2:
                    block = self._shortened(turns, tokens if taken else tokens * 2 // 3)
                elif block is None or block.tokens > _DOCUMENT_TOKENS:
                    block = self._shortened(turns, min(tokens, EXCERPT_TOKENS * len(turns)))
                if block is None or block.tokens > tokens:
                    return taken[::-1], False
            taken.append(block)
            tokens -= block.tokens
            asked += turns[0].from_user
        return taken[::-1], uncut

    def _whole(self, turns: tuple[StoredMessage, ...], tokens: int) -> Block | None:
        """None if it is plainly too long, which spares counting megabytes at every request."""
        if (first := turns[0]).pk not in self._blocks:
            if first.role != "function" and len(first.text) > _MOST_CHARS_A_TOKEN * max(tokens, _DOCUMENT_TOKENS):
                return None
            self._blocks[first.pk] = self._block(turns, None)
        return self._blocks[first.pk]

    def _shortened(self, turns: tuple[StoredMessage, ...], tokens: int) -> Block | None:
        each = tokens // len(turns)
        while each >= _SHORTEST_EXCERPT:
            if (short := self._block(turns, each)).tokens <= tokens:
                return short
            each = min(each - max((short.tokens - tokens) // len(turns), 1), each * 9 // 10)
        return None

    def _block(self, turns: tuple[StoredMessage, ...], most: int | None) -> Block:
        made = [self._message(turn, most, with_calls=len(turns) > 1) for turn in turns]
        messages = tuple(message for message, _ in made)
        shown = {turn.pk: length for turn, (_, length) in zip(turns, made, strict=True)}
        return Block(turns, messages, sum(self._counter.message(each, recurring=True) for each in messages), shown)

    def _message(self, turn: StoredMessage, most: int | None, with_calls: bool) -> tuple[dict[str, Any], int]:
        text = without_frames(text_of({**turn.body, "tool_calls": None}))
        kept = text
        if turn.role in ("tool", "function") and self._counter.head(text, LARGE_RESULT_TOKENS) != text:
            kept = self._counter.head(text, min(most or EXCERPT_TOKENS, EXCERPT_TOKENS))
        elif most is not None:
            kept = self._counter.head(text, most)
        sent = turn.body["tool_calls"] if with_calls and turn.role == "assistant" else ()
        calls = [self._call(call, most, turn) for call in sent]
        shown = len(turn.text) if kept == text and not any(cut for _, cut in calls) else len(kept)
        if kept != text:
            kept += f"\n{_excerpt_note(turn)}"
        if turn.role in ("system", "developer", "function"):
            return frame("earlier_message", f"{turn.speaker}: {kept}"), shown
        message: dict[str, Any] = {"role": turn.role, "content": (most is None and _with_images(turn)) or kept}
        if turn.role == "tool":
            message["tool_call_id"] = storable(turn.body["tool_call_id"])
        elif turn.speaker != turn.role:
            message["name"] = _NOT_IN_NAMES.sub("_", turn.speaker)[:64]
        if calls:
            message |= {"content": kept or None, "tool_calls": [call for call, _ in calls]}
        return message, shown

    def _call(self, call: dict[str, Any], most: int | None, turn: StoredMessage) -> tuple[dict[str, Any], bool]:
        """The call, and whether its arguments were cut. Cut ones are still JSON, as chat templates require."""
        kind, field = ("function", "arguments") if call.get("function") else ("custom", "input")
        arguments = storable(call_arguments(call[kind]))
        cut = most is not None and self._counter.head(arguments, max(most, EXCERPT_TOKENS)) != arguments
        if most is not None and cut:
            arguments = to_json({"excerpt": self._counter.head(arguments, most), "note": _excerpt_note(turn)})
        target = {"name": storable(call[kind]["name"]), field: arguments}
        return {"id": storable(call["id"]), "type": kind, kind: target}, cut


def _excerpt_note(turn: StoredMessage) -> str:
    return f"[Excerpt. The whole is message {to_json(turn.id)}, {len(turn.text):,} characters.]"


def _exchanges(newest_first: Iterable[StoredMessage], system: str | None) -> Iterator[tuple[StoredMessage, ...]]:
    """Single turns, and calls with all their results. A call that lacks a result keeps only its text."""
    results: dict[str, StoredMessage] = {}
    prompts = {system}
    skipped = 0
    for turn in newest_first:
        ids = [call["id"] for call in turn.body.get("tool_calls") or ()]
        answers = [results.pop(call_id) for call_id in ids if call_id in results]
        text = text_of({**turn.body, "tool_calls": None})
        is_prompt = turn.role in ("system", "developer")
        if ids and len(answers) == len(ids):
            skipped = 0
            yield (turn, *sorted(answers, key=lambda answer: answer.seq))
        elif turn.role != "tool" and without_frames(text).strip() and not (is_prompt and text in prompts):
            skipped = 0
            prompts.update([text] if is_prompt else [])
            yield (turn,)
        elif (skipped := skipped + 1) > _MOST_SKIPPED:
            return
        elif turn.role == "tool" and turn.body.get("tool_call_id") is not None:
            results.setdefault(turn.body["tool_call_id"], turn)


def _with_images(turn: StoredMessage) -> list[dict[str, Any]] | None:
    """The content as parts, if it has an image that a model can take. Other media become placeholders."""
    parts: Sequence[Any] = turn.body["content"] if isinstance(turn.body.get("content"), list) else ()
    if turn.role != "user" or not any(map(_image, parts)):
        return None
    return [_image(part) or {"type": "text", "text": text_of({"content": [part]})} for part in parts]


def _image(part: dict[str, Any]) -> dict[str, Any] | None:
    """Of an image, keep only what a model's API takes, and what the budget has counted."""
    image = part.get("image_url")
    if part["type"] != "image_url" or not isinstance(image, dict) or not isinstance(image.get("url"), str):
        return None
    detail = {"detail": image["detail"]} if image.get("detail") in ("low", "high", "auto") else {}
    return {"type": "image_url", "image_url": {"url": storable(image["url"]), **detail}}
