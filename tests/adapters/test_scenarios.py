"""What every adapter does, in its real framework."""

import json
from itertools import pairwise

import pytest

from longthread.language.tokens import token_counter
from longthread.records.messages import text_of
from tests.adapters.hosts import HOSTS
from tests.proxy.upstream import calls


@pytest.fixture(params=HOSTS)
def host(request, start):
    return start(request.param)


def stored(lt, host, user="ana"):
    """Return the messages of all the user's sessions but the one that a test has filled itself."""
    sessions = [each.id for each in lt.sessions.list(host.user_id(user)).items if each.id != "earlier"]
    return [(m.role, text_of(m.body())) for each in sessions for m in lt.messages(host.user_id(user), each).items]


def said_earlier(lt, host, *texts, user="ana", **options):
    lt.add(
        host.user_id(user),
        options.pop("session", "earlier"),
        [{"role": "user", "content": t} for t in texts],
        **options,
    )
    lt.wait(host.user_id(user))


def shown(upstream):
    return json.dumps(upstream.prompt)


def test_each_turn_is_stored_once_without_what_was_recalled(lt, host, upstream):
    said_earlier(lt, host, "My spare key is under the blue pot.")
    (note := host.folder / "note.txt").write_text("Water the fern.")
    overloaded = (503, {"Retry-After": "0"}, [b'{"error": {"message": "overloaded"}}'])
    upstream.script = [
        calls(("call_1", host.reader, {"path": str(note)})),
        overloaded,
        "Under the pot.",
        "Yes.",
        "Yes.",
    ]
    assert host.say("Where is my spare key?", stream=True) == "Under the pot."
    assert all("under the blue pot" in json.dumps(request["messages"]) for request in upstream.requests)
    assert [host.say("Sure?"), host.say("Sure?", stream=True)] == ["Yes.", "Yes."]
    assert "Water the fern." in shown(upstream)

    asked, called, result, *rest = stored(lt, host)
    assert asked == ("user", "Where is my spare key?")
    assert (called[0], str(note) in called[1], result[0], "Water the fern." in result[1]) == (
        "assistant",
        True,
        "tool",
        True,
    )
    assert rest == [("assistant", "Under the pot."), *[("user", "Sure?"), ("assistant", "Yes.")] * 2]


def test_the_latest_input_recalls_from_its_own_user_and_project(lt, host, upstream):
    said_earlier(lt, host, "The locker code at the gym is 4417.", project="home")
    said_earlier(lt, host, "The locker code at the office is 9902.", project="work", session="elsewhere")
    said_earlier(lt, host, "My locker code is 5150.", user="ben")
    host.say("Good morning.", project="home")
    host.say("What is my locker code?", project="home")
    assert [code in shown(upstream) for code in ("4417.", "9902.", "5150.")] == [True, False, False]
    host.say("What is my locker code?", user="ben", session="other")
    assert [code in shown(upstream) for code in ("4417.", "9902.", "5150.")] == [False, False, True]
    assert len(stored(lt, host, "ben")) == 2


def test_the_model_uses_the_memorys_tools_and_their_results_are_not_stored(lt, host, upstream):
    said_earlier(lt, host, "The boiler was serviced by Okonkwo & Sons.")
    searches, remembers = (
        ("call_1", "search_exact", {"query": "boiler"}),
        ("call_2", "remember", {"key": "tea", "value": "Oolong"}),
    )
    upstream.script = [calls(searches, remembers), "Done."]
    assert host.say("Go ahead.") == "Done."
    assert "Okonkwo" in next(text_of(each) for each in upstream.prompt if each["role"] == "tool")
    assert lt.memories.recall(host.user_id("ana"), "tea").value == "Oolong"
    host.say("Thanks.")
    assert [role for role, _ in stored(lt, host)] == [
        "user",
        "assistant",
        "tool",
        "tool",
        "assistant",
        "user",
        "assistant",
    ]
    assert "Okonkwo" not in str(stored(lt, host))


def test_a_long_run_stays_within_the_budget_and_its_prompt_only_grows_until_it_is_compacted(lt, host, upstream):
    said_earlier(lt, host, "The orchard has nine quince trees.")
    turns = 4 if host.budget is None else 10
    upstream.script = [" ".join(f"Row {turn}.{n} is pruned." for n in range(70)) for turn in range(turns)]
    for turn in range(turns):
        host.say(f"Report on the quince trees, part {turn}.")
    prompts = [[each for each in request["messages"] if each["role"] != "system"] for request in upstream.requests]
    compactions = sum(after[: len(before)] != before for before, after in pairwise(prompts))
    assert len(stored(lt, host)) == 2 * turns
    if host.budget is None:
        assert compactions == 0
    else:
        assert 1 <= compactions <= 3
        assert max(map(token_counter().messages, prompts)) <= host.budget


def test_the_agent_goes_on_while_the_server_is_down_and_stores_its_turns_later(lt, host, upstream, outage, caplog):
    upstream.script = ["One.", calls(("call_1", "search_history", {"query": "two"})), "Two.", "Three."]
    host.say("First.")
    outage.on = True
    assert host.say("Second.") == "Two."
    assert "goes on without its memory" in caplog.text + host.log
    outage.on = False
    host.say("Third.")
    texts = [text for role, text in stored(lt, host) if role != "tool" and "search_history" not in text]
    assert texts == ["First.", "One.", "Second.", "Two.", "Third.", "Three."]
