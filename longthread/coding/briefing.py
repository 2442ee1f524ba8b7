"""The text that hooks add. All of it is in frames, by which it is known if a transcript brings it back."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from longthread.cli.target import Target
from longthread.coding.folder import digest
from longthread.coding.ledger import Ledger, Place
from longthread.language.frames import frame, quoted
from longthread.language.tokens import token_counter
from longthread.records.base import storable
from longthread.records.context import Context, Passage
from longthread.retrieval import later_words

# Claude Code takes 10,000 characters, and Codex about 2,500 tokens, which it may reckon as 4 bytes each.
MOST_BYTES, MOST_TOKENS = 9500, 2300
_PROMPT_CHARS, _WINDOW_TOKENS = 2000, 4000
_ENTRY_BREAK = re.compile("\n(?!  )")


@dataclass(frozen=True)
class Briefing:
    text: str = ""
    keys: list[str] = field(default_factory=list)
    """Of its memories and passages, which the session is not given again until it compacts."""


class Briefer:
    def __init__(self, memory: Target, user: str, ledger: Ledger) -> None:
        self._memory, self._user, self._ledger = memory, user, ledger

    def at_start(self, event: dict[str, Any]) -> Briefing:
        """The standing instructions, and how the last session ended: after a compaction, how this one stood."""
        session, source = event["session_id"], event.get("source")
        place = self._ledger.place(session, event["project"])
        if source == "compact":
            self._ledger.note_compaction(session, event["time"])
        if source != "resume":
            self._ledger.clear_given(session)
        budget, filters = MOST_TOKENS, {"session_id": place.stored_as if source == "compact" else None}
        while True:
            context = self._memory.context(
                self._user, "continue", project=place.project, budget=budget, filters=filters
            )
            # The agent has the conversation that it resumes, and a chat of no project is not this project's last.
            is_ours = any(each.project == place.project for each in context.passages)
            if source in ("resume", "fork") or not is_ours or (source == "compact" and not place.stored_as):
                return _within_limits(_memories(context), [], self._ledger.given(session))
            text = "\n\n".join(message["content"] for message in context.messages[:-1])
            if (size := len(text.encode())) <= MOST_BYTES:
                return Briefing(text, [*map(digest, _memories(context)), *map(_key, context.passages)])
            budget = context.tokens * (MOST_BYTES - 500) // size

    def for_prompt(self, event: dict[str, Any]) -> Briefing:
        prompt, place = event.get("prompt"), self._ledger.place(event["session_id"], event["project"])
        if not isinstance(prompt, str) or not prompt.strip():
            return Briefing()
        if len(prompt) > 2 * _PROMPT_CHARS:  # people ask before or after what they paste
            prompt = f"{prompt[:_PROMPT_CHARS]}\n{prompt[-_PROMPT_CHARS:]}"
        context = self._memory.context(
            self._user,
            storable(prompt),
            session_id=place.stored_as,
            project=place.project,
            effort="sparing",
            window_tokens=0 if place.compacted_at else _WINDOW_TOKENS,
            without=["follow_up", "summaries"],
        )
        passages = [each for each in context.passages if not _agent_has(each, place)]
        return _within_limits(_memories(context), passages, self._ledger.given(event["session_id"]))


def _agent_has(passage: Passage, place: Place) -> bool:
    return passage.session_id == place.stored_as and passage.created_at.timestamp() > (place.compacted_at or 0)


def _key(passage: Passage) -> str:
    return digest(passage.session_id, passage.message_id, passage.end)


def _memories(context: Context) -> list[str]:
    """The entries of the frames of memories."""
    opening, closing = frame("memories", "\0")["content"].split("\0")
    texts = (message["content"] for message in context.messages[:-1] if isinstance(message["content"], str))
    bodies = (text[len(opening) : -len(closing)] for text in texts if text.startswith(opening))
    return [entry for body in bodies for entry in _ENTRY_BREAK.split(body)]


def _within_limits(memories: list[str], passages: list[Passage], given: set[str]) -> Briefing:
    """What has not been given yet, for as far as it fits: the best passages first."""
    counter = token_counter("o200k_base")
    ranked = sorted(passages, key=lambda each: -each.score)
    offered: dict[str, str | Passage] = {_key(each): each for each in ranked[:1]}
    offered |= {digest(each): each for each in memories} | {_key(each): each for each in ranked}
    taken: dict[str, str | Passage] = {}
    for key, each in offered.items():
        if key not in given:
            text = _framed([*taken.values(), each])
            if len(text.encode()) <= MOST_BYTES and counter.count(text) <= MOST_TOKENS:
                taken[key] = each
    return Briefing(_framed(list(taken.values())), list(taken))


def _framed(items: list[str | Passage]) -> str:
    memories = "\n".join(each for each in items if isinstance(each, str))
    passages = sorted((each for each in items if isinstance(each, Passage)), key=lambda each: each.created_at)
    frames = [frame("memories", memories)] if memories else []
    frames += [frame("recalled_history", "\n".join(_quotations(passages)))] if passages else []
    return "\n\n".join(each["content"] for each in frames)


def _quotations(passages: list[Passage]) -> Iterable[str]:
    above = None
    for each in passages:
        if above != (above := (each.session_id, each.created_at.date())):
            yield f"[{each.created_at:%Y-%m-%d}]"
        speaker = each.speaker if each.role in ("user", "assistant") else each.role
        apart = (later for later in each.later if not any(later.text in other.text for other in passages))
        notes = "".join(later_words.line(later.created_at, later.text) for later in apart)
        yield f"{speaker}: {'…' * bool(each.start)}{quoted(each.text)}{notes}"
