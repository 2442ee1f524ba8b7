"""`longthread demo`"""

import argparse
import tempfile
from typing import TYPE_CHECKING

from longthread.cli.terminal import show

if TYPE_CHECKING:
    from longthread.records.context import Context

_USER = "demo"
_BUDGET = 32_000
_BAR = 40


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(args: argparse.Namespace) -> int:
    from longthread.cli.demo_history import LAST_SESSION, NOW, QUESTIONS, history
    from longthread.cli.progress import wait_for_indexing
    from longthread.facade.longthread import Longthread
    from longthread.language.tokens import token_counter
    from longthread.settings import load_settings

    sessions = history()
    everything = [message for messages in sessions.values() for message in messages]
    with tempfile.TemporaryDirectory(prefix="longthread-demo-") as folder:
        alone = dict.fromkeys(
            ("database_url", "qdrant_url", "llm_base_url", "embedding_base_url")
        )  # never touch the user's real stores
        with Longthread(settings=load_settings(data_dir=folder).model_copy(update=alone)) as memory:
            memory.prepare()
            show(
                f"Taking in {len(everything):,} messages in {len(sessions)} sessions: "
                f"{token_counter().messages(everything):,} tokens, for a model that reads {_BUDGET:,}."
            )
            for session_id, messages in sessions.items():
                memory.add(_USER, session_id, messages)
            wait_for_indexing(memory, _USER)
            for question in QUESTIONS:
                context = memory.context(_USER, question.text, session_id=LAST_SESSION, now=NOW, budget=_BUDGET)
                show(f"\nAsked on {NOW:%Y-%m-%d}: {question.text}\n")
                _report(context)
    return 0


def _report(context: "Context") -> None:
    for passage in sorted(context.passages, key=lambda passage: -passage.score)[:2]:
        show(f"  Recalled from {passage.created_at:%Y-%m-%d} ({passage.speaker}, session {passage.session_id}):")
        show(f"    {passage.text}")
    show(f"\n  {context.tokens:,} of {context.budget:,} tokens, with {len(context.passages)} recalled passages:")
    for name, tokens in context.sections.items():
        if tokens:
            show(f"    {name:<10}{tokens:>7,}  {'#' * round(_BAR * tokens / context.budget)}".rstrip())
