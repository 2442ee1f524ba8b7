import re
from datetime import timedelta

import pytest

from tests.making import assistant, chatter, day, framed, settle, user

GOAL = "The goal is to move the warehouse ledger to Kestrel before the June audit."
NO_PASSAGES = {"role": "tool"}


class Recorder:
    """A summariser that names the first and the last crate, and keeps what it was given."""

    def __init__(self):
        self.given = []

    def __call__(self, excerpts, tokens):
        self.given.append(excerpts)
        crates = re.findall(r"n\d+", " ".join(each.text for each in excerpts))
        return f"{crates[0]} to {crates[-1]}"


def stretches(lt, level=0):
    return [each for each in lt.summaries.of_session("ana", "s") if each.scope == "stretch" and each.level == level]


def test_a_session_is_compacted_at_either_threshold(open_lt):
    lt = open_lt(compact_messages=10, compact_tokens=500)
    lt.add("ana", "s", chatter(9))
    settle(lt)
    assert lt.summaries.of_session("ana", "s") == []
    lt.add("ana", "s", [*chatter(1, start=9), user("A long report on the crates. " * 80, id="long")])
    settle(lt)
    assert [each.sources for each in stretches(lt)] == [["c0", "c9"], ["long", "long"]]


def test_stretches_roll_up_to_the_session_and_the_user(open_lt):
    lt = open_lt(compact_messages=2, summariser=Recorder())
    lt.add("ana", "s", chatter(34))
    settle(lt)
    before = lt.messages("ana", "s")
    lt.add("ana", "t", chatter(2, start=100))
    settle(lt)
    assert [len(stretches(lt, level)) for level in range(3)] == [17, 4, 1]
    assert [(each.text, each.sources) for each in stretches(lt, 2)] == [("n0 to n31", ["c0", "c31"])]
    whole, across = lt.summaries.of_session("ana", "s")[0], lt.summaries.of_user("ana")
    assert (whole.scope, whole.text, whole.method) == ("session", "n0 to n33", "custom")
    assert (across.text, across.sources) == ("n0 to n101", ["s", "t"])
    assert lt.messages("ana", "s") == before


def test_one_new_message_never_summarises_everything_again(open_lt):
    lt = open_lt(compact_messages=4, summariser=(recorder := Recorder()))
    lt.add("ana", "s", chatter(82))
    settle(lt)
    recorder.given.clear()
    lt.add("ana", "s", chatter(1, start=82))
    settle(lt)
    assert recorder.given == []
    lt.add("ana", "s", chatter(1, start=83))
    settle(lt)
    assert [[each.role for each in given] for given in recorder.given] == [["user", "assistant"] * 2, ["summary"] * 3]


def test_older_summaries_are_coarser_and_leave_no_gap(open_lt):
    lt = open_lt(compact_messages=2, summariser=Recorder())
    lt.add("ana", "s", chatter(142))
    settle(lt)
    context = lt.context("ana", "Carry on.", session_id="s", window_messages=4, filters=NO_PASSAGES)
    spans = [(int(a), int(b)) for a, b in re.findall(r"n(\d+) to n(\d+)", framed(context, "summaries"))]
    assert [first for first, _ in spans] == [0, *(last + 1 for _, last in spans[:-1])] and spans[-1][1] == 137
    sizes = [last - first + 1 for first, last in spans]
    assert sizes == sorted(sizes, reverse=True) and (sizes[0], sizes[-1]) == (128, 2)


def test_in_a_small_budget_the_sessions_summary_stands_in_for_the_oldest(open_lt):
    recorder = Recorder()
    lt = open_lt(compact_messages=2, summariser=lambda *given: recorder(*given) + " and so on" * 40)
    lt.add("ana", "s", chatter(30))
    settle(lt)
    assert "n0 to n29" in framed(
        lt.context("ana", "Carry on.", session_id="s", budget=2000, window_messages=2, filters=NO_PASSAGES), "summaries"
    )


@pytest.mark.slow
def test_the_first_turns_goal_is_there_two_thousand_turns_later(lt):
    history = [user(GOAL), *chatter(2000)]
    lt.add("ana", "s", [{**each, "created_at": day(1, 1) + timedelta(hours=at)} for at, each in enumerate(history)])
    settle(lt)
    for text in ("Carry on.", "thanks!", "Where did crate n1500 go earlier?", "继续"):
        for budget in (8000, 32_000):
            assert GOAL in framed(lt.context("ana", text, session_id="s", budget=budget), "summaries")
    assert GOAL in lt.summaries.of_session("ana", "s")[0].text
    reaching = lt.context("ana", "Where did crate n1500 go earlier?", session_id="s", trace=True)
    assert reaching.trace.route.plan == "reach_back" and reaching.sections["summaries"] <= 0.02 * 32_000


def test_a_goal_stated_after_a_paste_is_kept(lt):
    lt.add("ana", "s", [user("hi"), assistant("Hello."), user("One row of the ledger. " * 200 + GOAL), *chatter(8)])
    assert GOAL in framed(lt.context("ana", "Carry on.", session_id="s", window_messages=2), "summaries")


def test_regenerating_uses_the_present_summariser(open_lt):
    first = open_lt(compact_messages=4)
    first.add("ana", "s", chatter(8))
    settle(first)
    made = first.summaries.of_session("ana", "s")
    assert {each.method for each in made} == {"digest"}
    first.summaries.regenerate("ana", "s")
    settle(first)
    assert first.summaries.of_session("ana", "s") == made
    first.close()
    second = open_lt(compact_messages=4, summariser=Recorder())
    second.summaries.regenerate("ana", "s")
    settle(second)
    assert [each.text for each in second.summaries.of_session("ana", "s")] == ["n0 to n7", "n0 to n3", "n4 to n7"]
    assert second.summaries.of_user("ana").text == "n0 to n7"


def test_a_custom_policy_decides_when_and_a_long_summary_is_cut(open_lt):
    lt = open_lt(compact_when=lambda stretch: stretch.messages == 3, summariser=lambda *_: "word " * 5000)
    lt.add("ana", "s", chatter(7))
    settle(lt)
    assert [each.sources for each in stretches(lt)] == [["c0", "c2"], ["c3", "c5"]]
    assert all(len(each.text.split()) <= 200 for each in stretches(lt))


def test_a_short_session_is_summarised_when_the_next_begins(lt):
    lt.add("ana", "s", [user(GOAL)])
    lt.add("ana", "t", [user("Good morning to the whole team.")])
    settle(lt)
    assert GOAL in lt.summaries.of_session("ana", "s")[0].text
