"""The text that hooks add. All of it is in frames, by which it is known if a transcript brings it back."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from longthread.coding.state import HookState
from longthread.coding.tasks import Memory
from longthread.language.tokens import token_counter
from longthread.records.base import storable
from longthread.records.context import Context

# Claude Code takes 10,000 characters, and Codex about 2,500 tokens, which it may reckon as 4 bytes each.
MOST_BYTES, MOST_TOKENS = 9500, 2300
_PROMPT_CHARS = 2000


@dataclass(frozen=True)
class Briefing:
    text: str = ""
    keys: list[str] = field(default_factory=list)
    """The ids of its entries, which the session is not given again until it compacts."""


class Briefer:
    def __init__(self, memory: Memory, user: str, state: HookState) -> None:
        self._memory, self._user, self._state = memory, user, state

    def at_start(self, event: dict[str, Any]) -> Briefing:
        """The standing instructions, and how the last session ended: after a compaction, how this one stood."""
        session, source = event["session_id"], event.get("source")
        place = self._state.place(session, event["project"])
        if source == "compact":
            self._state.note_compaction(session, event["time"])
        if source != "resume":
            self._state.clear_given(session)
        # The agent has the conversation that it resumes, and a chat of no project is not this project's last.
        if source not in ("resume", "fork") and (source != "compact" or place.stored_as):
            only = {"session_id": place.stored_as if source == "compact" else None}
            context = self._context("continue", project=place.project, filters=only)
            if any(each.project == place.project for each in context.passages):
                return _briefing(context)
        held = {"entries": list(self._state.given(session))}
        return _briefing(self._context("", project=place.project, held=held))

    def for_prompt(self, event: dict[str, Any]) -> Briefing:
        prompt, place = event.get("prompt"), self._state.place(event["session_id"], event["project"])
        if not isinstance(prompt, str) or not prompt.strip():
            return Briefing()
        if len(prompt) > 2 * _PROMPT_CHARS:  # People ask before or after what they paste.
            prompt = f"{prompt[:_PROMPT_CHARS]}\n{prompt[-_PROMPT_CHARS:]}"
        since = datetime.fromtimestamp(place.compacted_at, UTC) if place.compacted_at else None
        context = self._context(
            storable(prompt),
            session_id=place.stored_as,
            project=place.project,
            effort="sparing",
            without=["follow_up", "summaries", "state"],
            held={"entries": list(self._state.given(event["session_id"])), "since": since},
        )
        return _briefing(context)

    def _context(self, prompt: str, **options: Any) -> Context:
        """A context whose frames are within both limits."""
        asked, room = token_counter().messages([{"content": prompt}]), MOST_TOKENS
        while True:
            context = self._memory.context(self._user, prompt, budget=asked + room, encoding="o200k_base", **options)
            if (size := len(_briefing(context).text.encode())) <= MOST_BYTES:
                return context
            room = (context.tokens - asked) * (MOST_BYTES - 500) // size


def _briefing(context: Context) -> Briefing:
    text = "\n\n".join(message["content"] for message in context.messages[:-1])
    return Briefing(text, [entry.id for entry in context.entries])
