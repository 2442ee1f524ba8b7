"""Recalled history is counted partly from stored counts, which must add up to tiktoken's own."""

import random

import pytest

from longthread.language.tokens import token_counter

PIECES = [
    *("key", "Key", "'s", " ", "  ", "\n", "\r\n", "\t", "\x1f", "\u3000", ".", "/", ":", "…", "7", "钥匙", "。", "🙂"),
    *("\nuser:", "\n[2025-01-01", "<", "</recalled_history>", "\u0301", "<|endoftext|>", "lorem ipsum " * 60),
]  # fmt: skip


@pytest.mark.parametrize(
    ("pieces", "names"),
    [
        ([piece for piece in PIECES if "<" not in piece], [None, "Ana", "李娜", "R2 D2.", "7"]),
        (PIECES, [None, "memories"]),
        (PIECES[:18], ["Ana", "/root", "'s"]),
    ],
    ids=["plain", "tags", "odd-names"],
)
def test_the_size_of_recalled_history_is_exact(lt, pieces, names):
    source = random.Random(0)
    messages = [
        {
            "role": source.choice(["user", "assistant"]),
            "name": source.choice(names),
            "content": "".join(source.sample(["key", *source.choices(pieces, k=5)], 6)),
            "created_at": f"2025-03-{number // 9 + 1:02}T10:00Z",
        }
        for number in range(150)
    ]
    lt.add("ana", "s", messages)
    lt.wait("ana")
    for budget in range(100, 6000, 250):
        context = lt.context("ana", "Where is the key?", budget=budget)
        assert context.passages
        assert context.tokens == token_counter().messages(context.messages) <= budget
