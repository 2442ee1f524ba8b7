"""A client goes on sending what its user has asked to be forgotten. None of it may reach the upstream."""

import json

import pytest

from tests.making import settle
from tests.proxy.fake_providers import output_message, reasoning, text, thinking, tool_result, tool_use
from tests.proxy.said import assistant, user
from tests.proxy.test_every_protocol import post
from tests.proxy.upstream import FakeUpstream

SAID, REQUEST = "My address is 12 Quokkaford Lane.", "Please forget my address."


def sent(provider):
    return json.dumps(provider.requests[-1])


def test_thinking_from_before_the_request_is_left_out(memory, proxy_url, provider):
    history = []
    for said, answer in [
        (SAID, [thinking("They live in Quokkaford."), text("Noted.")]),
        ("Send the parcel.", [thinking("To Quokkaford, then."), tool_use("a", to="12 Quokkaford Lane")]),
        ([tool_result("a", "Sent.")], [text("It is on its way.")]),
        (REQUEST, [thinking("I must not say Quokkaford again."), text("Done.")]),
        ("What is new?", [thinking("Nothing is."), text("Nothing.")]),
        ("Good.", [text("Yes.")]),
    ]:
        provider.script.append(answer)
        assert post(proxy_url, "messages", [*history, user(said)]).status_code == 200
        history += [user(said), assistant(answer)]
        settle(memory)
    assert "Quokkaford" not in sent(provider)
    assert "Nothing is." in sent(provider)


def test_reasoning_is_left_out_of_another_chat_that_recalled_the_subject(open_lt, serve):
    with FakeUpstream() as provider:
        url = serve(memory := open_lt(upstream_url=provider.url))
        memory.add("ana", "first", [user(SAID)])
        answer = assistant("It is far.") | {"reasoning_content": "Quokkaford is far from the sea."}
        provider.script.append(answer)
        post(url, "chat/completions", "Is my address near the sea?")
        memory.add("ana", "second", [user(REQUEST)])
        settle(memory)
        post(url, "chat/completions", [user("Is my address near the sea?"), answer, user("How far?")])
        assert "It is far." in sent(provider)
        assert "Quokkaford" not in sent(provider)


@pytest.mark.parametrize("path", ["responses", "responses/input_tokens"])
@pytest.mark.parametrize("session", [{}, {"X-Session-Id": "another"}], ids=["same session", "another session"])
def test_the_history_of_a_previous_response_is_masked(memory, proxy_url, provider, path, session):
    thought = reasoning("1") | {"summary": [{"type": "summary_text", "text": "They live in Quokkaford."}]}
    provider.script.append([thought, output_message("So your address is 12 Quokkaford Lane.")])
    previous = post(proxy_url, "responses", SAID).json()["id"]
    previous = post(proxy_url, "responses", REQUEST, previous_response_id=previous).json()["id"]
    settle(memory)
    headers = {"X-User-Id": "ana", **session}
    answer = post(proxy_url, path, headers=headers, input="What is my address?", previous_response_id=previous)
    assert answer.status_code == 200
    assert "What is my address?" in sent(provider)
    assert "Quokkaford" not in sent(provider)


@pytest.mark.parametrize("edited", [0, 2, 6])
def test_the_first_prompt_after_an_edit_is_masked_with_no_worker(open_lt, serve, provider, edited):
    url = serve(open_lt(upstream_url=provider.url, worker=False))
    history = []
    for said in ("Hello there.", SAID, REQUEST, "Tell me a joke."):
        answer = post(url, "chat/completions", [*history, user(said)]).json()["choices"][0]["message"]
        history += [user(said), answer]
    history[edited] = user(history[edited]["content"] + " Thanks!")
    post(url, "chat/completions", [*history, user("What is my address?")])
    assert "Tell me a joke." in sent(provider)
    assert "Quokkaford" not in sent(provider)


def test_a_secret_that_a_tool_read_stays_in_its_own_chat(memory, proxy_url, provider):
    env = "# Settings of the billing service\nDB_PASSWORD=Vq7mZt2xLp9w\n"
    read = [user("Show the billing settings."), assistant([tool_use("a", "bash", command="cat .env")])]
    post(proxy_url, "messages", [*read, user([tool_result("a", env)])])
    assert "Vq7mZt2xLp9w" in sent(provider)
    settle(memory)
    post(proxy_url, "messages", "Which settings did the billing service have in its .env?")
    assert ("DB_PASSWORD" in sent(provider), "Vq7mZt2xLp9w" in sent(provider)) == (True, False)
