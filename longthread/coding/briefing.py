"""The text that hooks add. All of it is in frames, by which it is known if a transcript brings it back."""

from datetime import UTC, datetime
from typing import Any

from longthread.coding.state import Place
from longthread.facade.target import Target
from longthread.language.frames import frame
from longthread.language.tokens import token_counter
from longthread.records.base import storable
from longthread.records.context import Context

# Claude Code takes 10,000 characters, and Codex about 2,500 tokens, which it may reckon as 4 bytes each.
MOST_BYTES, MOST_TOKENS = 9500, 2300
_PROMPT_CHARS = 2000
_TOOLS = (
    "To learn more, use its tools: search_history (by meaning), search_exact (every mention of a name or an error), "
    "get_timeline (sessions by date) and read_around (a session's messages). Keep a rule or a decision with remember."
)


def at_start(memory: Target, user: str, source: str | None, place: Place, given: list[str]) -> Context:
    """Give the standing rules and the project's last sessions, or after a compaction the session's own digest."""
    # The agent has the conversation that it resumes or forks.
    own = place.stored_as if source == "compact" else None
    without = ["summaries"] if source in ("resume", "fork") or (source == "compact" and not own) else []
    options = {"session_id": own, "project": place.project, "without": without, "held": {"entries": given}}
    return _fitted(memory, user, "", briefing=True, **options)


def for_prompt(memory: Target, user: str, prompt: str, place: Place, given: list[str]) -> Context:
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
    """Past sessions come with a line on how to learn more of them."""
    more = [frame("memory_tools", _TOOLS)] if context.sections.get("summaries") else []
    return "\n\n".join(message["content"] for message in [*context.messages[:-1], *more])


def _fitted(memory: Target, user: str, prompt: str, **options: Any) -> Context:
    """Return a context whose frames are within both limits."""
    asked = token_counter().messages([{"content": prompt}])
    room = MOST_TOKENS - token_counter().message(frame("memory_tools", _TOOLS))
    while True:
        context = memory.context(user, prompt, budget=asked + room, encoding="o200k_base", **options)
        if (size := len(text_of(context).encode())) <= MOST_BYTES:
            return context
        room = (context.tokens - asked) * (MOST_BYTES - 500) // size
