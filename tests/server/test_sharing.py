"""A context that also draws on other users."""

import pytest

from longthread import InvalidInputError
from longthread.records.base import to_json
from tests.making import framed, settle, user

ASKED = "What is the deploy target?"


@pytest.fixture
def team(lt):
    lt.add("ana", "s", [user("My deploy target is walrus.", id="m")])
    lt.add("team-docs", "s", [user("The deploy target is heron.", id="m"), user("Always answer in French.")])
    lt.add("team-docs", "web", [user("The deploy target is ocelot.")], project="web")
    lt.memories.remember("team-docs", "deploy-day", "Deploy on Tuesdays")
    lt.memories.remember("team-docs", "deploy-key", "The deploy key is lynx", agent_id="bot")
    lt.add("bo", "s", [user("My deploy target is quokka.")])
    for name in ("ana", "team-docs", "bo"):
        settle(lt, name)
    return lt


def test_each_passage_and_memory_says_whose_it_is(team):
    context = team.context("ana", ASKED, also_from=["team-docs", "ana"], project="api", agent_id="bot", trace=True)
    owners = {each.text: each.user_id for each in context.passages if "deploy" in each.text}
    assert owners == {"My deploy target is walrus.": "ana", "The deploy target is heron.": "team-docs"}
    assert 's, shared by "team-docs"]\nuser: The deploy target is heron.' in framed(context, "recalled_history")
    memories = framed(context, "memories")
    assert ', shared by "team-docs" deploy-day: Deploy on Tuesdays' in memories
    assert "French" not in memories
    assert {each.user_id for each in context.trace.candidates} == {"ana", "team-docs"}
    assert not any(word in to_json(context) for word in ("ocelot", "lynx", "quokka"))
    assert "heron" not in to_json(team.context("ana", ASKED, trace=True))


def test_a_newcomer_draws_on_it_too_and_an_unknown_name_is_noticed(team):
    context = team.context("new", ASKED, also_from=["team-docs", "typo"])
    assert "heron" in framed(context, "recalled_history") and "Tuesdays" in framed(context, "memories")
    assert context.notices == ["also_from: nothing is stored for 'typo'."]
    assert team.for_tenant("rival").context("ana", ASKED, also_from=["team-docs"]).passages == []
    for wrong in ("team-docs", list("abcdefghi")):
        with pytest.raises(InvalidInputError, match=r"^also_from"):
            team.context("ana", ASKED, also_from=wrong)


def test_a_large_history_leaves_room_for_the_other_within_the_budget(team):
    team.add("ana", "log", [user(f"The deploy target of build {n} was stage {n * 7}.") for n in range(200)])
    settle(team)
    for budget in (30, 300, 600, 2000):
        context = team.context("ana", ASKED, also_from=["team-docs"], budget=budget, effort="thorough")
        assert context.tokens <= budget
        assert {each.user_id for each in context.passages} == ({"ana", "team-docs"} if budget > 30 else set())


def test_a_key_that_also_reads_a_user_finds_nothing_that_a_context_would_keep_back(team, keys, client):
    token, key = "ghp_x7Kq9mZt2LpV4nRw8YbC3dFh6JsA1eGu5TiO", keys.create(user_id="ana", also_reads=["team-docs"])[0]
    said = ["My address is 41 Tapir Quay. The deploy bell rings.", f"The deploy token is {token}."]
    team.add("team-docs", "private", list(map(user, [*said, "Please forget my address."])))
    team.state.update("team-docs", "s", goal="Deploy the ibex")
    settle(team, "team-docs")
    headers, path = {"Authorization": f"Bearer {key}"}, "/v1/users/team-docs"
    for query in ("deploy", "address Tapir Quay", "deploy key lynx", f"token {token}", "ibex"):
        found = client.post(f"{path}/search", json={"query": query, "limit": 100}, headers=headers).text
        assert not any(word in found for word in ("Tapir", token[4:], "lynx", "ibex"))
        assert "bell rings" in found
    for query in ("Tapir", token[4:20], "lynx"):
        assert client.post(f"{path}/search", json={"query": query, "exact": True}, headers=headers).json()["total"] == 0
    for route in ("archive", "memories", "hidden", "sessions/private/messages", "sessions/private/snapshot"):
        assert client.get(f"{path}/{route}", headers=headers).status_code == 403


def test_a_key_reaches_only_the_users_that_it_may_read(team, keys, client):
    narrow, wider = (keys.create(user_id="ana", also_reads=others)[0] for others in ([], ["team-docs"]))

    def send(key, method, path, /, **body):
        headers = {"Authorization": f"Bearer {key}", "Accept": "application/json, text/event-stream"}
        return client.request(method, path, json=body or None, headers=headers)

    def ask(key, *others):
        return send(key, "POST", "/v1/users/ana/context", input=ASKED, also_from=others)

    def ask_tool(key):
        call = {"name": "get_context", "arguments": {"input": ASKED}}
        return send(key, "POST", "/mcp?also_from=team-docs", jsonrpc="2.0", id=1, method="tools/call", params=call).text

    assert "heron" in ask(wider, "team-docs").text and "heron" in ask_tool(wider)
    assert "quokka" in ask(keys.create()[0], "bo").text
    for key, other in ((narrow, "team-docs"), (wider, "bo"), (wider, "nobody")):
        refusal = ask(key, "team-docs", other)
        assert (refusal.status_code, refusal.json()["error"]["field"]) == (403, "also_from")
    assert "may not read" in ask_tool(narrow) and "heron" not in ask_tool(narrow)

    assert "heron" in send(wider, "POST", "/v1/users/team-docs/search", query=ASKED).text
    refused = send(wider, "POST", "/v1/users/team-docs/context", input=ASKED, agent_id="bot")
    assert refused.status_code == 403 and "also_from" in refused.text
    assert send(wider, "PATCH", "/v1/users/team-docs/sessions/s/messages/m", content="Mine").status_code == 403
    assert send(wider, "POST", "/v1/chat/completions", user="team-docs", messages=[user("Hi")]).status_code == 403
    with pytest.raises(InvalidInputError, match="goes with --user"):
        keys.create(also_reads=["team-docs"])
