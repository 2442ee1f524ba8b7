"""Gaps, repeats, follow-ups, cut replies and outlines."""

import random
import re

import pytest

from longthread import Settings
from longthread.client.tools import definitions
from longthread.evals.indexes import CachedEmbedder
from longthread.language.tokens import token_counter
from tests.making import assistant, chatter, day, framed, settle, text_in, user

FILLING = "There are several things to weigh up here, and each of them depends on the circumstances. "


def recalled(lt, text, **options):
    context = lt.context("ana", text, **options)
    assert context.tokens == token_counter().messages(context.messages)
    return framed(context, "recalled_history")


def test_a_gap_between_quoted_turns_is_marked(lt):
    said = [
        user("The ferry leaves at nine."),
        user("The ferry is blue."),
        assistant("Noted."),
        user("The ferry is late."),
    ]
    lt.add("ana", "s", said)
    shown = recalled(lt, "What about the ferry?", filters={"role": "user"}, effort="thorough")
    assert "nine.\nuser: The ferry is blue.\n…\nuser: The ferry is late.\n" in shown


@pytest.mark.parametrize("item", ["\n{}. Oil it.", "\n\n### {}. Chain\n\nOil it.", " {}. Oil it."])
def test_no_passage_ends_on_a_bare_list_number(lt, item):
    for shift in range(0, 24, 3):
        text = f"The bicycle {'x' * shift} needs care." + "".join(item.format(n % 90 + 1) for n in range(200))
        lt.add("ana", f"s{shift}", [user(text, id="list")])
        only = {"session_id": f"s{shift}"}
        (passage, *_) = lt.context("ana", "Bicycle care?", budget=800, effort="thorough", filters=only).passages
        assert passage.text == text[passage.start : passage.end] != text and passage.text.endswith("it.")


def test_a_follow_up_comes_with_what_it_follows_or_not_at_all(lt):
    asked = [user("My sourdough starter will not rise."), assistant("Feed it twice a day.")]
    lt.add("ana", "s", [*chatter(20), *asked, user("And what if it still fails?"), *chatter(20, 20)])
    settle(lt)
    shown = [recalled(lt, "Which plan fails?", budget=budget) for budget in range(50, 400, 14)]
    with_it = [each for each in shown if "still fails" in each]
    assert with_it and all("sourdough" in each for each in with_it)


def test_near_repeats_come_once_with_their_dates(lt):
    said = ["The boiler makes a noise.", "Oh, the boiler just makes a noise again!", "the boiler makes a noise"]
    for number, text in enumerate([*said, "The boiler makes no noise."], 1):
        lt.add("ana", f"s{number}", [user(text, created_at=day(3, number))])
    shown = recalled(lt, "What noise does the boiler make?", effort="thorough")
    assert "user: the boiler makes a noise\n  (Also said on 2025-03-01, 2025-03-02.)" in shown
    assert shown.count("boiler") == 2 and "makes no noise" in shown


@pytest.mark.parametrize(("ending", "times"), [("Good luck.", 1), ("Wait 20 minutes.", 2), ("Do not wait.", 2)])
def test_a_long_reply_is_a_repeat_unless_a_number_or_a_denial_differs(lt, ending, times):
    reply = f"Bleed the radiator with its key until water comes, then check the pressure gauge. {FILLING * 2}"
    lt.add("ana", "s", [assistant(reply), assistant(reply + ending)])
    assert recalled(lt, "How is a radiator bled?", effort="thorough").count("Bleed") == times


def test_a_context_that_left_much_out_says_so_and_names_tools_that_exist(lt):
    lt.add("ana", "s", chatter(200))
    settle(lt)
    closing = recalled(lt, "Which crates went to a bay without damage?", budget=300).splitlines()[-3]
    assert closing.startswith("[Much did not fit.")
    assert set(re.findall(r"\w+_\w+", closing)) < {each["function"]["name"] for each in definitions()}
    assert "did not fit" not in recalled(lt, "Where did crate n7 go?")


def test_memories_say_when_and_not_which_holds_and_older_frames_are_still_known(lt):
    lt.memories.remember("ana", "floor", "Third", pinned=True)
    assert "holds" not in text_in(lt.context("ana", "Hello"))
    old = "<memories>\nWhat is on record about the user. Where entries differ, the later holds.\nQuokka\n</memories>"
    lt.add("ana", "s", [user(old)])
    assert lt.search("ana", "Quokka").results == []


STEPS = re.findall(r"\w+", "foundation framing roof wiring plumbing insulation windows flooring kitchen painting")


@pytest.fixture
def house(open_lt, real_embedder):
    """Months of building, with a long answer to each of the user's turns."""
    lt, source = open_lt(embedder=CachedEmbedder(real_embedder, Settings().cache_dir)), random.Random(0)
    for month, step in enumerate(STEPS, 1):
        asked = f"Hello! For the house, the {step} is done now, and it cost {source.randrange(900, 9000)} euros. "
        reply = f"{FILLING * 3}Have the {step} of the house inspected. {FILLING * 3}"
        said = [user(asked + FILLING * 7), assistant(reply)]
        lt.add("ana", step, [each | {"created_at": day(month, 1)} for each in said])
    settle(lt)
    return lt


@pytest.mark.model
def test_a_broad_question_gets_a_dated_line_for_each_exchange_in_order(house):
    context = house.context("ana", "Summarize how the building of my house went, from start to end.", budget=1200)
    shown = framed(context, "recalled_history")
    assert re.findall(r"\[2025-(\d\d).*\nuser: .*the (\w+) is done", shown) == [
        (f"{month:02}", step) for month, step in enumerate(STEPS, 1)
    ]
    assert "This is an outline" in shown and not framed(context, "summaries")
    for each in context.passages:
        assert house.message("ana", each.session_id, each.message_id).content[each.start : each.end] == each.text
    held = {"entries": [each.id for each in context.entries]}
    cut = next(each for each in context.passages if each.role == "user" and FILLING * 2 not in each.text)
    again = house.context("ana", f"What did the {cut.session_id} cost?", held=held)
    assert any(each.message_id == cut.message_id and FILLING * 2 in each.text for each in again.passages)


@pytest.mark.model
def test_a_reply_of_little_promise_is_cut_unless_the_input_asks_what_was_said(house):
    def replies(text, **options):
        return [each.text for each in house.context("ana", text, **options).passages if each.role == "assistant"]

    for number, step in enumerate(STEPS * 3):
        reply = f"{FILLING * 3}Room {number} of the house needs its {step} inspected. {FILLING * 3}"
        house.add("ana", f"room{number}", [assistant(reply, created_at=day(11, number + 1))])
    settle(house)
    cut = [each for each in replies("What should be inspected in the house?") if len(each) < 330]
    assert cut and all("inspected" in each for each in cut)
    assert all(len(each) > 500 for each in replies("What did you say should be inspected in the house?"))
    house.add("ana", "live", [user("I am at the house."), assistant("How does it look?")])
    live = replies("What should be inspected in the house?", session_id="live")
    assert live and all(len(each) > 500 for each in live)


def test_no_summary_comes_for_a_chat_that_is_quoted_anyway(lt):
    lt.add("ana", "old", [user("Plan the kitchen renovation budget."), assistant("Cabinets come to 4,000.")])
    lt.sessions.close("ana", "old")
    settle(lt)
    context = lt.context("ana", "continue")
    assert text_in(context).count("kitchen renovation") == 1 and not framed(context, "summaries")
