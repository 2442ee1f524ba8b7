"""`longthread demo`"""

import argparse
import json
from datetime import UTC, datetime
from importlib.resources import files
from typing import Any

from longthread.cli.progress import wait_for_indexing
from longthread.cli.terminal import budget_line, show
from longthread.evals.indexes import temporary
from longthread.language.tokens import token_counter
from longthread.records.messages import text_of
from longthread.settings import load_settings

QUESTION = "Which medicine am I allergic to?"
LAST_SESSION = "year-end"
NOW = datetime(2025, 12, 14, 16, 30, tzinfo=UTC)

_USER = "demo"
_BUDGET = 32_000
_GENERAL_KNOWLEDGE = "How many moons does Jupiter have?"


def history() -> dict[str, list[dict[str, Any]]]:
    """Return an invented year of chat in English and Chinese: each session's OpenAI messages, oldest session first."""
    sessions: dict[str, list[dict[str, Any]]] = {}
    for message in map(json.loads, (files(__package__) / "demo_history.jsonl").read_bytes().splitlines()):
        sessions.setdefault(message.pop("session"), []).append(message)
    return sessions


def run(args: argparse.Namespace) -> None:
    sessions = history()
    everything = [message for messages in sessions.values() for message in messages]
    size = token_counter().messages(everything)
    # The demo touches neither the user's stores nor their endpoints.
    with temporary(load_settings().model_copy(update={"llm_base_url": None, "embedding_base_url": None})) as memory:
        memory.prepare()
        taken = f"{len(everything):,} messages in {len(sessions)} sessions"
        show(f"Taking in {taken}: {size:,} tokens, for a model that reads {_BUDGET:,}.")
        for session_id, messages in sessions.items():
            memory.add(_USER, session_id, messages)
        wait_for_indexing(lambda: memory.status(_USER))
        for text, session in ((QUESTION, LAST_SESSION), (_GENERAL_KNOWLEDGE, None)):
            show(f"\n=== The whole context, {'in the last' if session else 'in a new'} session, for: {text}")
            context = memory.context(_USER, text, session_id=session, now=NOW, budget=_BUDGET)
            for message in context.messages:
                show(f"--- {message['role']}\n{text_of(message)}")
            show("".join(f"\n{notice}" for notice in context.notices))
            show(budget_line(context.tokens, context.budget, context.sections))
            show(f"Saved: {_BUDGET - context.tokens:,} tokens against a full budget.")
