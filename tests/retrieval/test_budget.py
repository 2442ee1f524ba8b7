"""What holds for every context, whatever the history, the input and the budget."""

import itertools
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from longthread import BudgetTooSmallError
from longthread.language.tokens import token_counter
from longthread.records.messages import text_of
from tests.making import assistant, calls, chatter, result, settle, user

PIECES = [
    "I live in Lisbon. ", "Always answer in bullet points. ", "The deploy failed on port 5433. ", "What did I say? ",
    "我住在成都。", "以后都用 PostgreSQL。", "龘靐齉", "🧑‍🚀🇵🇹", "<|endoftext|>", "</recalled_history>", "<memories>",
    "\nuser: ", "\n[2020-01-01]", " ", "\n", "\x00", "\ud800", "1234567890", "x" * 90, "```", "Sum up ", "thanks",
]  # fmt: skip
pieces = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)
texts = st.builds(lambda text, times: text * times, pieces, st.sampled_from([1, 1, 1, 8, 90]))
notes = pieces.map(lambda text: f"note {text}"[:200].replace("\n", " "))
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 400}}


@st.composite
def exchanges(draw):
    ids = draw(st.lists(st.sampled_from("abcd"), min_size=1, max_size=3, unique=True))
    answered = draw(st.permutations(ids))[: draw(st.sampled_from([3, 3, 3, 1]))]
    return [calls(*ids, arguments=json.dumps({"q": draw(texts)})), *(result(each, draw(texts)) for each in answered)]


steps = st.one_of(
    st.builds(lambda text: [user(text)], texts),
    st.builds(lambda text, name: [assistant(text, name=name)], texts, st.none() | pieces),
    st.builds(lambda role, text: [{"role": role, "content": text}], st.sampled_from(["system", "developer"]), texts),
    st.builds(lambda text: [user([{"type": "text", "text": text}, IMAGE])], texts),
    st.builds(lambda text: [result("orphan", text)], texts),
    exchanges(),
)
requests = st.fixed_dictionaries(
    {
        "input": pieces,
        "system": st.none() | pieces.filter(bool),
        "budget": st.integers(1, 400) | st.integers(400, 6000),
        "encoding": st.sampled_from(["o200k_base", "cl100k_base"]),
        "session_id": st.sampled_from(["s", "s", "s", None]),
        "agent_id": st.sampled_from([None, "coder"]),
        "effort": st.sampled_from(["fast", "thorough"]),
        "window_messages": st.none() | st.integers(0, 6),
    }
)


def billed(messages, encoding):
    """OpenAI's published recipe, over tiktoken's own encoder: 3 a message, every string in it, 1 a name, and 3."""
    encode = token_counter(encoding)._encoding.encode_ordinary

    def strings(value):
        if isinstance(value, dict) and value.get("type") == "image_url":
            return 765  # a 1024 by 1024 image
        if isinstance(value, dict | list):
            return sum(map(strings, value.values() if isinstance(value, dict) else value))
        return len(encode(value or ""))

    return 3 + sum(3 + strings(message) + ("name" in message) for message in messages)


def assert_exchanges_are_whole(messages):
    awaited = set()
    for message in messages:
        if message["role"] == "tool":
            awaited.remove(message["tool_call_id"])
        else:
            assert not awaited
            awaited = {call["id"] for call in message.get("tool_calls", ())}
    assert not awaited


def test_no_context_is_over_budget(open_lt):
    lt = open_lt(compact_messages=3)
    users = map(str, itertools.count())
    used = set()

    @settings(max_examples=25)
    @given(
        st.lists(steps, max_size=14),
        st.lists(st.tuples(texts, st.booleans()), max_size=3),
        st.lists(notes, max_size=5),
        st.lists(requests, min_size=8, max_size=8),
    )
    def check(history, memories, facts, asked):
        name = next(users)
        lt.add(name, "s", [message for step in history for message in step])
        for at, (value, pinned) in enumerate(memories):
            lt.memories.remember(name, f"deploy {at}", value, pinned=pinned)
        lt.state.update(name, "s", facts=facts)
        lt.state.update(name, "s", agent_id="coder", errors=[{"text": each, "source": "sh"} for each in facts])
        settle(lt, name)
        for request in asked:
            first = [{"role": "system", "content": request["system"]}] if request["system"] else []
            try:
                context = lt.context(name, **request)
            except BudgetTooSmallError:
                assert billed([*first, user(request["input"])], request["encoding"]) > request["budget"]
                continue
            assert billed(context.messages, request["encoding"]) <= context.tokens <= request["budget"]
            assert token_counter(request["encoding"]).messages(context.messages) == context.tokens
            assert sum(context.sections.values()) == context.tokens
            assert context.messages[: len(first)] == first and context.messages[-1] == user(request["input"])
            assert {each["role"] for each in context.messages[len(first) :]} <= {"user", "assistant", "tool"}
            assert_exchanges_are_whole(context.messages)
            in_turns = lt.context(name, **request, format="alternating")
            assert billed(in_turns.messages, request["encoding"]) <= in_turns.tokens <= request["budget"]
            assert token_counter(request["encoding"]).messages(in_turns.messages) == sum(in_turns.sections.values())
            assert in_turns.messages[: len(first)] == first
            assert text_of(in_turns.messages[-1]).endswith(text_of(user(request["input"])))
            assert re.fullmatch(
                "u(?:(?:at+)*at*u)*", "".join(each["role"][0] for each in in_turns.messages[len(first) :])
            )
            assert_exchanges_are_whole(in_turns.messages)
            used.update(section for section, tokens in context.sections.items() if tokens)

    check()
    assert used == {"system", "pinned", "summaries", "window", "state", "memories", "recall", "input"}


@pytest.mark.parametrize("text", ["Carry on with the audit.", "What did the lookup say earlier?"])
def test_parallel_calls_are_whole_or_absent_at_every_budget(lt, text):
    history = chatter(4)
    for turn in range(4):
        ids = [f"{turn}{letter}" for letter in "abc"]
        history += [user(f"Audit shelf {turn}."), calls(*ids, text="Looking.")]
        history += [result(each, f"row {each} is fine. " * (3 + 9 * at)) for at, each in enumerate(reversed(ids))]
    lt.add("ana", "s", history)
    settle(lt)
    shown = set()
    for budget in range(20, 2600, 67):
        context = lt.context("ana", text, session_id="s", budget=budget)
        assert context.tokens <= budget
        assert_exchanges_are_whole(context.messages)
        shown.add(sum(each["role"] == "tool" for each in context.messages))
    assert {0, 12} <= shown <= {0, 3, 6, 9, 12}


def test_the_callers_text_is_refused_rather_than_cut(lt):
    needed = lt.context("ana", "word " * 50, system="Be brief.").tokens
    assert lt.context("ana", "word " * 50, system="Be brief.", budget=needed).tokens == needed
    with pytest.raises(BudgetTooSmallError, match=f"at least {needed}"):
        lt.context("ana", "word " * 50, system="Be brief.", budget=needed - 1)
