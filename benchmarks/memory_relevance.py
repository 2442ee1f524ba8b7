"""Which memories a context brings in, with the real embedding model: `python benchmarks/memory_relevance.py`.

One user holds all the facts and conditional instructions of labels/memory_relevance.json. Each has inputs that it
bears on, mostly without a shared word; the unrelated inputs bear on none. For each threshold this prints the share of
relevant pairs that came, and of pairs with an unrelated input that came all the same. The set is model-written and
model-labelled, and the thresholds were chosen on it.
"""

import json
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import patch

from longthread import Longthread
from longthread.ingest.invalidating import memories_changed
from longthread.retrieval import memories as reader
from longthread.store import memories
from longthread.store.memories import Entry

CASES = json.loads((Path(__file__).parent / "labels" / "memory_relevance.json").read_text(encoding="utf-8"))


def store(memory: Longthread) -> None:
    """Straight into the store, so that the distiller's misses do not count here."""
    core, now = memory._core, datetime.now(UTC)
    with core.write() as connection:
        user_pk = core.ensure_user(connection, "u")
        for text in CASES["facts"]:
            memories.add(connection, user_pk, Entry(text, text, "fact", "llm", now))
        for text in CASES["instructions"]:
            memories.add(connection, user_pk, Entry(text, text, "instruction", "llm", now, applies_when=text))
        memories_changed(connection, user_pk)
    memory.wait("u")


def main() -> None:
    groups = {kind: CASES[kind] for kind in ("facts", "instructions")}
    inputs = [*(text for group in groups.values() for texts in group.values() for text in texts), *CASES["unrelated"]]
    with tempfile.TemporaryDirectory() as folder, Longthread(folder) as memory:
        store(memory)
        for threshold in (1.0, 1.5, 2.0, 2.5):
            with patch.multiple(reader, _MOST_FACTS=100, _RELEVANT=dict.fromkeys(reader._RELEVANT, threshold)):
                shown = {text: str(memory.context("u", text).messages[:-1]) for text in inputs}
            for kind, group in groups.items():
                came = [held in shown[text] for held, texts in group.items() for text in texts]
                stray = [held in shown[text] for held in group for text in CASES["unrelated"]]
                print(f"{threshold}  {kind:<12}  relevant {sum(came)}/{len(came)}  unrelated {sum(stray)}/{len(stray)}")


if __name__ == "__main__":
    main()
