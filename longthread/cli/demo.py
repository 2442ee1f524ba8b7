"""`longthread demo`"""

import argparse
import json
import tempfile
from datetime import UTC, datetime
from importlib.resources import files
from typing import Any

from longthread.cli.progress import wait_for_indexing
from longthread.cli.terminal import budget_line, show
from longthread.facade.longthread import Longthread
from longthread.language.tokens import token_counter
from longthread.records.context import Context
from longthread.records.messages import text_of
from longthread.settings import load_settings

QUESTION = "Which medicine am I allergic to?"
LAST_SESSION = "year-end"
NOW = datetime(2025, 12, 14, 16, 30, tzinfo=UTC)

_USER = "demo"
_BUDGET = 32_000
_GENERAL_KNOWLEDGE = "How many moons does Jupiter have?"


def history() -> dict[str, list[dict[str, Any]]]:
    """An invented year of chat in English and Chinese: each session's OpenAI messages, oldest session first."""
    sessions: dict[str, list[dict[str, Any]]] = {}
    for message in map(json.loads, (files(__package__) / "demo_history.jsonl").read_bytes().splitlines()):
        sessions.setdefault(message.pop("session"), []).append(message)
    return sessions


def run(args: argparse.Namespace) -> int:
    sessions = history()
    everything = [message for messages in sessions.values() for message in messages]
    size = token_counter().messages(everything)
    with tempfile.TemporaryDirectory(prefix="longthread-demo-") as folder:
        # Never touch the user's real stores.
        alone = dict.fromkeys(("database_url", "qdrant_url", "llm_base_url", "embedding_base_url"))
        with Longthread(settings=load_settings(data_dir=folder).model_copy(update=alone)) as memory:
            memory.prepare()
            show(
                f"Taking in {len(everything):,} messages in {len(sessions)} sessions: "
                f"{size:,} tokens, for a model that reads {_BUDGET:,}."
            )
            for session_id, messages in sessions.items():
                memory.add(_USER, session_id, messages)
            wait_for_indexing(memory, _USER)
            for text, session in ((QUESTION, LAST_SESSION), (_GENERAL_KNOWLEDGE, None)):
                context = memory.context(_USER, text, session_id=session, now=NOW, budget=_BUDGET)
                show(f"\n=== The whole context, {'in the last' if session else 'in a new'} session, for: {text}")
                _report(context, size)
    return 0


def _report(context: Context, history_tokens: int) -> None:
    """The whole context, as the model would read it."""
    for message in context.messages:
        show(f"--- {message['role']}\n{text_of(message)}")
    show("".join(f"\n{notice}" for notice in context.notices))
    show(budget_line(context.tokens, context.budget, context.sections))
    saved = context.budget - context.tokens
    show(
        f"Saved: {saved:,} tokens against a full budget ({saved / context.budget:.0%}), "
        f"and {history_tokens - context.tokens:,} against sending the whole history."
    )
