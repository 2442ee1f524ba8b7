"""MemoryBank's Chinese chats in Longthread's evaluation format, one case per simulated user.

    python benchmarks/memorybank.py MEMORYBANK_DIR > memorybank.jsonl
    longthread eval memorybank.jsonl

The chats and questions are by Zhong et al., 2023 (MIT). They come without evidence; that is model-labelled.
"""

import argparse
import json
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

LABELS = Path(__file__).parent / "labels" / "memorybank.json"
CHATS, QUESTIONS = "memory_bank_cn.json", "probing_questions_cn.jsonl"


def messages(case: str, history: dict[str, list[dict[str, str]]]) -> Iterator[dict[str, Any]]:
    """One session a day. The data gives no times, so each starts at noon UTC, with a minute between messages."""
    for day, exchanges in history.items():
        at = datetime.fromisoformat(day).replace(hour=12, tzinfo=UTC)
        for number, exchange in enumerate(exchanges):
            for role, key in (("user", "query"), ("assistant", "response")):
                yield {
                    "case": case,
                    "session": day,
                    "id": f"{day}/{number}/{role}",
                    "role": role,
                    "content": exchange[key],
                    "created_at": at.isoformat(),
                }
                at += timedelta(minutes=1)


def lines(folder: Path) -> Iterator[dict[str, Any]]:
    """Each user's messages, then their questions, which are asked a day after the last message."""
    users = json.loads((folder / CHATS).read_text(encoding="utf-8"))
    questions: dict[str, list[str]] = {}
    for line in (folder / QUESTIONS).read_text(encoding="utf-8").splitlines():
        questions |= json.loads(line) if line.strip() else {}
    labels = json.loads(LABELS.read_text(encoding="utf-8"))["questions"]
    for number, (name, user) in enumerate(users.items()):
        case = f"memorybank-{number}"
        said = list(messages(case, user["history"]))
        yield from said
        now = (datetime.fromisoformat(said[-1]["created_at"]) + timedelta(days=1)).isoformat()
        for label in labels:
            if label["user"] == number:
                question = questions[name][label["question"]]
                yield {"case": case, "question": question, "evidence": label["evidence"], "now": now}


def main() -> None:
    parser = argparse.ArgumentParser(description="Print MemoryBank's Chinese chats and questions as JSON Lines.")
    parser.add_argument("folder", type=Path, metavar="MEMORYBANK_DIR")
    folder = parser.parse_args().folder
    if missing := [name for name in (CHATS, QUESTIONS) if not (folder / name).is_file()]:
        parser.error(f"{folder} lacks {' and '.join(missing)}")
    for line in lines(folder):
        print(json.dumps(line))


if __name__ == "__main__":
    main()
