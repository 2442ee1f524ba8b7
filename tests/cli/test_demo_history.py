from datetime import timedelta
from itertools import pairwise

import pytest

from longthread.cli.demo import LAST_SESSION, NOW, QUESTION, history
from longthread.language.terms import terms
from longthread.language.tokens import token_counter
from longthread.records.messages import Message, text_of

SESSIONS = history()
MESSAGES = [message for session in SESSIONS.values() for message in session]


def test_its_text_alone_overflows_the_default_budget():
    assert sum(token_counter().count(text_of(message)) for message in MESSAGES) > 32_000


def test_messages_are_valid_ordered_and_past():
    for session in SESSIONS.values():
        times = [Message.model_validate(message).created_at for message in session]
        assert times == sorted(times)
        assert times[-1] < NOW
    assert len({message["id"] for message in MESSAGES}) == len(MESSAGES)
    assert list(SESSIONS)[-1] == LAST_SESSION


def test_each_tool_call_has_its_result():
    pairs = [(call, result) for call, result in pairwise(MESSAGES) if "tool_calls" in call]
    assert pairs
    assert all(call["tool_calls"][0]["id"] == result["tool_call_id"] for call, result in pairs)


def test_nothing_is_said_twice():
    texts = [message["content"] for message in MESSAGES if message["content"]]
    assert len(set(texts)) == len(texts)


@pytest.mark.parametrize(
    ("question", "session_id", "fact"),
    [(QUESTION, "dentist", "penicillin"), ("我外祖母从事过什么职业？", "旧照片", "裁缝")],
)
def test_an_answer_is_said_once_long_ago_in_other_words(question, session_id, fact):
    [answer] = [message for message in MESSAGES if fact in text_of(message)]
    assert answer in SESSIONS[session_id]
    assert answer["id"] == f"{session_id}-3"
    assert NOW - Message.model_validate(answer).created_at > timedelta(days=300)
    assert not {term for term in terms(question) if len(term) > 1} & set(terms(answer["content"]))
