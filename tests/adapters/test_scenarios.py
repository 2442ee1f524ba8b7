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


def stored(server, host, user="ana"):
    """Return the messages of all the user's sessions but the one that a test has filled itself."""
    sessions = [each.id for each in server.sessions.list(host.user_id(user)).items if each.id != "earlier"]
    return [(m.role, text_of(m.body())) for each in sessions for m in server.messages(host.user_id(user), each).items]


def said_earlier(server, host, *texts, user="ana", **options):
    server.add(
        host.user_id(user),
        options.pop("session", "earlier"),
        [{"role": "user", "content": t} for t in texts],
        **options,
    )
    server.wait(host.user_id(user))


def prompts_of(model):
    """Hermes also asks the endpoint about its model."""
    return [request["messages"] for request in model.requests if "messages" in request]


def shown(model):
    return json.dumps(model.prompt)


def test_each_turn_is_stored_once_without_what_was_recalled(server, host, model):
    said_earlier(server, host, "My spare key is under the blue pot.")
    (note := host.folder / "note.txt").write_text("Water the fern.")
    overloaded = (503, {"Retry-After": "0"}, [b'{"error": {"message": "overloaded"}}'])
    model.script = [
        calls(("call_1", host.reader, {"path": str(note)})),
        overloaded,
        "Under the pot.",
        "Yes.",
        "Yes.",
    ]
    assert host.say("Where is my spare key?", stream=True) == "Under the pot."
    assert all("under the blue pot" in json.dumps(prompt) for prompt in prompts_of(model))
    assert [host.say("Sure?"), host.say("Sure?", stream=True)] == ["Yes.", "Yes."]
    assert "Water the fern." in shown(model)

    asked, called, result, *rest = stored(server, host)
    assert asked == ("user", "Where is my spare key?")
    assert (called[0], str(note) in called[1], result[0], "Water the fern." in result[1]) == (
        "assistant",
        True,
        "tool",
        True,
    )
    assert rest == [("assistant", "Under the pot."), *[("user", "Sure?"), ("assistant", "Yes.")] * 2]


def test_the_latest_input_recalls_from_its_own_user_and_project(server, host, model):
    said_earlier(server, host, "The locker code at the gym is 4417.", project="home")
    said_earlier(server, host, "The locker code at the office is 9902.", project="work", session="elsewhere")
    said_earlier(server, host, "My locker code is 5150.", user="ben")
    host.say("Good morning.", project="home")
    host.say("What is my locker code?", project="home")
    assert [code in shown(model) for code in ("4417.", "9902.", "5150.")] == [True, False, False]
    host.say("What is my locker code?", user="ben", session="other")
    assert [code in shown(model) for code in ("4417.", "9902.", "5150.")] == [False, False, True]
    assert len(stored(server, host, "ben")) == 2


def test_the_model_uses_the_memorys_tools_and_their_results_are_not_stored(server, host, model):
    said_earlier(server, host, "The boiler was serviced by Okonkwo & Sons.")
    searches, remembers = (
        ("call_1", "search_exact", {"query": "boiler"}),
        ("call_2", "remember", {"key": "tea", "value": "Oolong"}),
    )
    model.script = [calls(searches, remembers), "Done."]
    assert host.say("Go ahead.") == "Done."
    assert "Okonkwo" in next(text_of(each) for each in model.prompt if each["role"] == "tool")
    assert [each.value for each in server.memories.list(host.user_id("ana")).items if each.key == "tea"] == ["Oolong"]
    host.say("Thanks.")
    assert [role for role, _ in stored(server, host)] == [
        "user",
        "assistant",
        "tool",
        "tool",
        "assistant",
        "user",
        "assistant",
    ]
    assert "Okonkwo" not in str(stored(server, host))


def test_a_long_run_stays_within_the_budget_and_its_prompt_only_grows_until_it_is_compacted(server, host, model):
    said_earlier(server, host, "The orchard has nine quince trees.")
    turns = 4 if host.budget is None else 10
    model.script = [" ".join(f"Row {turn}.{n} is pruned." for n in range(70)) for turn in range(turns)]
    for turn in range(turns):
        host.say(f"Report on the quince trees, part {turn}.")
    prompts = [[each for each in prompt if each["role"] != "system"] for prompt in prompts_of(model)]
    lasting = [prompt[: len(prompt) - host.passing] for prompt in prompts]
    compactions = sum(after[: len(before)] != before for before, after in pairwise(lasting))
    assert len(stored(server, host)) == 2 * turns
    if host.budget is None:
        assert compactions == 0
    else:
        assert 1 <= compactions <= 3
        assert max(map(token_counter().messages, prompts)) <= host.budget


def test_the_agent_goes_on_while_the_server_is_down_and_stores_its_turns_later(server, host, model, outage, caplog):
    model.script = ["One.", calls(("call_1", "search_history", {"query": "two"})), "Two.", "Three."]
    host.say("First.")
    outage.on = True
    assert host.say("Second.") == "Two."
    assert "goes on without its memory" in caplog.text + host.log
    outage.on = False
    host.say("Third.")
    texts = [text for role, text in stored(server, host) if role != "tool" and "search_history" not in text]
    assert texts == ["First.", "One.", "Second.", "Two.", "Third.", "Three."]
