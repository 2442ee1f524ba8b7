"""The last exchanges of a session, and the end of the session before it."""

from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from longthread.language.examples import examples
from tests.making import assistant, calls, chatter, day, framed, result, settle, text_in, user

WORDINGS = [
    "Add a summary field to the report.", "Thanks, go ahead.", "thanks!", "What did I say last week about crates?",
    "List all the steps in order.", "总结一下", "Who painted the Mona Lisa?", "Where were we?", "",
    *(text for texts in examples("inputs").values() for text in texts[::20]),
]  # fmt: skip


def dated(messages, start):
    return [{**each, "created_at": start + timedelta(minutes=at)} for at, each in enumerate(messages)]


def talk(exchanges):
    return [
        message
        for n in range(exchanges)
        for message in (user(f"Please draft part {n}."), assistant(f"Part {n} is about the crates in bay {n}. " * 30))
    ]


def test_no_wording_takes_the_last_four_exchanges_at_any_budget_that_holds_them(lt):
    lt.add("ana", "old", dated(chatter(300), day(1, 1)))
    lt.add("ana", "s", dated(history := talk(12), day(3, 1)))
    settle(lt)
    last = lt.context("ana", "", session_id="s", window_messages=8).sections["window"]

    @settings(max_examples=120)
    @given(
        st.sampled_from(WORDINGS),
        st.integers(0, 300) | st.integers(300, 40_000),
        st.sampled_from([day(3, 1) + timedelta(minutes=30), day(9, 1)]),
        st.sampled_from(["fast", "thorough"]),
    )
    def check(text, spare, now, effort):
        budget = lt.context("nobody", text).tokens + last + spare
        context = lt.context("ana", text, session_id="s", budget=budget, now=now, effort=effort)
        spoken = [each for each in context.messages[:-1] if not each["content"].startswith("<")]
        assert spoken[-8:] == history[-8:]

    check()


def test_a_conversation_under_way_stays_whole_while_it_is_short(lt):
    lt.add("ana", "s", history := talk(12))
    for text in ("Add a summary field to the report.", "Thanks, go ahead.", "What did I ask for first?"):
        assert lt.context("ana", text, session_id="s").messages[:24] == history


@pytest.mark.parametrize("budget", [700, 2500])
def test_a_question_about_the_past_gets_its_evidence_beside_the_window(lt, budget):
    lt.add("ana", "old", [user("The spare key is under the blue pot.")])
    lt.add("ana", "s", history := talk(12))
    context = lt.context("ana", "Where is the spare key?", session_id="s", budget=budget)
    assert "blue pot" in framed(context, "recalled_history") and history[-1]["content"][:60] in text_in(context)


@pytest.fixture
def three_sessions(open_lt, real_embedder):
    """The latest is not the last stored, and the oldest shares the words of the inputs."""
    lt = open_lt(embedder=real_embedder)
    kitchen = [user("Plan the kitchen renovation budget."), assistant("Cabinets come to 4,000 and tiles to 900.")]
    parser = [user("The goal is a streaming CSV parser."), *talk(10), user("Now fix the quoting."), assistant("Fixed.")]
    decoys = [
        user("Where did we get to on the hike? We left off at the hut."),
        user("接着上次的继续练琴，老师很满意。"),
    ]
    lt.add("ana", "parser", dated(parser, day(3, 1)), title="CSV parser")
    lt.add("ana", "kitchen", dated(kitchen, day(2, 1)))
    lt.add("ana", "decoys", dated(decoys, day(1, 1)))
    lt.add("ana", "greeting", dated([user("hi"), assistant("Hello! What shall we work on?")], day(3, 2)))
    lt.state.update("ana", "parser", next_action="Test the escaped quotes")
    lt.state.update("ana", "kitchen", next_action="Ring the tiler")
    settle(lt)
    return lt


@pytest.mark.model
def test_a_new_session_picks_up_the_last(three_sessions):
    inputs = (
        "Where did we get to?",
        "接着上次的继续",
        "ok so what were we in the middle of",
        "昨天弄到哪一步了",
        "Continue",
    )
    for text in inputs:
        for session_id in ("new", None):
            context = three_sessions.context("ana", text, session_id=session_id)
            assert {each.session_id for each in context.passages} == {"parser"}, text
            assert [each.text for each in context.passages[-2:]] == ["Now fix the quoting.", "Fixed."]
            assert '"CSV parser"' in framed(context, "task_state") and "escaped quotes" in framed(context, "task_state")
            assert "streaming CSV parser" in framed(context, "summaries")
            assert context.notices == [] and context.tokens < 4000
    for budget in range(30, 900, 45):
        assert three_sessions.context("ana", inputs[0], budget=budget).tokens <= budget


@pytest.mark.model
def test_naming_a_subject_or_filtering_picks_up_another_session(three_sessions):
    named = three_sessions.context("ana", "Let's get back to the kitchen renovation from the other day")
    filtered = three_sessions.context("ana", "Where did we get to?", filters={"session_id": "kitchen"})
    for context in (named, filtered):
        assert "Ring the tiler" in framed(context, "task_state") and "tiles to 900" in text_in(context)


def test_a_session_that_ended_in_tool_calls_is_picked_up_with_its_last_request(lt):
    steps = [
        each for n in range(20) for each in (calls(str(n), arguments=f'{{"n": {n}}}'), result(str(n), f"Row {n}."))
    ]
    lt.add("ana", "audit", [*talk(2), user("Audit every row of the ledger."), *steps])
    lines = framed(lt.context("ana", "Continue", session_id="new"), "recalled_history").splitlines()[3:11]
    results = [f'tool result of lookup({{"n": {n}}}): Row {n}.' for n in range(14, 20)]
    assert lines == ["user: Audit every row of the ledger.", "…", *results]
