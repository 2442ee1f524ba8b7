"""The header X-Project, and a session that is changed behind the client's back."""

import json

import pytest

from tests.making import settle, user
from tests.proxy.said import assistant
from tests.proxy.test_every_protocol import ANA, PATHS, post

ASKED = "What is the deploy target?"


@pytest.mark.parametrize("path", PATHS)
def test_a_turn_is_stored_in_its_project_and_recalls_from_no_other(proxy_url, memory, provider, path):
    for project, word in (("/srv/周", "walrus"), ("web", "ocelot")):
        memory.add("ana", word, [user(f"The deploy target is {word}.")], project=project)
    settle(memory)
    started = []
    for header, seen, unseen in (("/srv/%E5%91%A8", "walrus", "ocelot"), ("web", "ocelot", "walrus")):
        started.append(post(proxy_url, path, ASKED, ANA | {"X-Project": header}).headers["X-Session-Id"])
        sent = json.dumps(provider.requests[-1], default=repr)
        assert (seen in sent, unseen in sent) == (True, False)
    assert [memory.sessions.get("ana", each).project for each in started] == ["/srv/周", "web"]


def test_a_moved_session_loses_what_its_prompt_had_recalled(proxy_url, memory, provider):
    memory.add("ana", "earlier", [user("The deploy target is walrus.")], project="api")
    settle(memory)
    named = ANA | {"X-Session-Id": "s"}
    answer = post(proxy_url, PATHS[0], ASKED, named | {"X-Project": "api"}).json()["choices"][0]["message"]["content"]
    history = [user(ASKED), assistant(answer), user("Are you sure?")]
    post(proxy_url, PATHS[0], history, named)
    assert "walrus" in repr(provider.requests[-1])
    memory.sessions.move("ana", "s", "web")
    post(proxy_url, PATHS[0], history, named)
    assert "walrus" not in repr(provider.requests[-1])
    assert {each.project for each in memory.sessions.list("ana").items if each.id != "earlier"} == {"web"}


@pytest.mark.parametrize("path", PATHS)
def test_an_edit_holds_against_a_client_that_resends_the_old_text(proxy_url, memory, provider, path):
    named = ANA | {"X-Session-Id": "s"}
    post(proxy_url, path, "My door code is walrus.", named)
    asked, answer = memory.messages("ana", "s").items
    memory.edit_message("ana", "s", asked.id, "My door code is private.")
    memory.edit_message("ana", "s", answer.id, "I keep no codes.")
    history = [user("My door code is walrus."), assistant(answer.content), user("Good.")]
    assert post(proxy_url, path, history, named).is_success
    sent = repr(provider.requests[-1])
    assert ("walrus" in sent, "is private" in sent, "no codes" in sent) == (False, True, True)
    assert [each.messages for each in memory.sessions.list("ana").items] == [4]
