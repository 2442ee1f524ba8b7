"""The text that hooks add. All of it is in frames, by which it is known if a transcript brings it back."""

from datetime import UTC, datetime
from typing import Any

from longthread.coding.state import Memory, Place
from longthread.language.tokens import token_counter
from longthread.records.base import storable
from longthread.records.context import Context

# Claude Code takes 10,000 characters, and Codex about 2,500 tokens, which it may reckon as 4 bytes each.
MOST_BYTES, MOST_TOKENS = 9500, 2300
_PROMPT_CHARS = 2000


def at_start(memory: Memory, user: str, source: str | None, place: Place, given: list[str]) -> Context:
    """Give the standing instructions, and how the last session ended: after a compaction, how this one stood."""
    # The agent has the conversation that it resumes, and a chat of no project is not this project's last.
    if source not in ("resume", "fork") and (source != "compact" or place.stored_as):
        only = {"session_id": place.stored_as if source == "compact" else None}
        context = _fitted(memory, user, "continue", project=place.project, filters=only)
        if any(each.project == place.project for each in context.passages):
            return context
    return _fitted(memory, user, "", project=place.project, held={"entries": given})


def for_prompt(memory: Memory, user: str, prompt: str, place: Place, given: list[str]) -> Context:
    if len(prompt) > 2 * _PROMPT_CHARS:  # People ask before or after what they paste.
        prompt = f"{prompt[:_PROMPT_CHARS]}\n{prompt[-_PROMPT_CHARS:]}"
    since = datetime.fromtimestamp(place.compacted_at, UTC) if place.compacted_at else None
    return _fitted(
        memory,
        user,
        storable(prompt),
        session_id=place.stored_as,
        project=place.project,
        effort="sparing",
        without=["follow_up", "summaries", "state"],
        held={"entries": given, "since": since},
    )


def text_of(context: Context) -> str:
    return "\n\n".join(message["content"] for message in context.messages[:-1])


def _fitted(memory: Memory, user: str, prompt: str, **options: Any) -> Context:
    """Return a context whose frames are within both limits."""
    asked, room = token_counter().messages([{"content": prompt}]), MOST_TOKENS
    while True:
        context = memory.context(user, prompt, budget=asked + room, encoding="o200k_base", **options)
        if (size := len(text_of(context).encode())) <= MOST_BYTES:
            return context
        room = (context.tokens - asked) * (MOST_BYTES - 500) // size
