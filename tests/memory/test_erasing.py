"""Erasure by subject."""

import asyncio
import json

import pytest

from longthread.cli.main import main
from longthread.client import AsyncClient, Client
from longthread.records.base import to_json
from tests.making import assistant, settle, text_in, user
from tests.server.test_mcp import call, connect

HOME = [
    user("My address is 14 Alder Row. I like tea.", id="said"),
    assistant("Alder Row is a quiet street.", id="echo"),
    user("How do I boil an egg?", id="egg"),
    assistant("For seven minutes.", id="minutes"),
]


@pytest.fixture
def held(lt):
    for name in ("ana", "bo"):
        lt.add(name, "home", HOME, background=True)
        lt.add(
            name, "post", [user("Send it to 14 Alder Row.", id="again"), user("My sister's address is new.", id="hers")]
        )
        lt.memories.remember(name, "address", "Flat 2, Birch Lane")
        lt.memories.remember(name, "address", "Alder Row", pinned=True)
        lt.memories.remember(name, "route", "Start from 14 Alder Row", agent_id="driver")
        lt.memories.remember(name, "editor", "Neovim")
        settle(lt, name)
    return lt


def stored(lt, name="ana"):
    return to_json(lt.export_user(name))


def test_a_dry_run_lists_what_then_goes_with_all_that_derives_from_it(held):
    before, others = stored(held), stored(held, "bo")
    listed = held.forget("ana", "everything about my address", dry_run=True)
    assert [each.message_id for each in listed.messages] == ["said", "echo", "again"]
    assert {"I like tea.", "Flat 2, Birch Lane", "Start from 14 Alder Row"} <= {each.value for each in listed.memories}
    assert stored(held) == before

    assert held.forget("ana", "my address") == listed.model_copy(update={"dry_run": False})
    for _ in ("at once", "after the summaries are made again"):
        seen = stored(held) + text_in(held.context("ana", "My address?")) + to_json(held.search("ana", "Alder Row"))
        assert "Alder" not in seen and "Birch" not in seen
        settle(held)
    assert all(words in stored(held) for words in ("boil an egg", "seven minutes", "sister's address", "Neovim"))
    assert stored(held, "bo") == others and held.forget("ana", "my address").messages == []


@pytest.mark.sqlite
def test_the_words_leave_the_files(lt):
    lt.add("ana", "home", HOME)
    settle(lt)
    lt.forget("ana", "my address")
    assert not any(b"Alder" in file.read_bytes() for file in lt.settings.data_dir.glob("longthread.db*"))


@pytest.mark.parametrize("about", ["my passport", "my brother's address", "我的护照", "Alderney", "(a+)+$ \x00 zorp"])
def test_an_unrelated_subject_erases_nothing(held, about):
    before, gone = stored(held), held.forget("ana", about)
    assert (gone.messages, gone.memories, stored(held)) == ([], [], before)


def test_chinese_and_messages_that_are_not_indexed_yet(open_lt):
    lt = open_lt(worker=False)
    said = ["我的住址是杭州市文三路88号。", "快递送到文三路88号。", "我姐姐的住址变了。", "我住院了。"]
    lt.add("ana", "s", [user(each) for each in said])
    lt.forget("ana", "关于我的住址的事")
    assert [each.content for each in lt.messages("ana", "s").items] == said[2:]


def test_the_subject_goes_from_titles_and_from_every_version_of_a_state(lt):
    lt.add("ana", "s", [user("Marek owes me money."), user("Tidy the shed.")], title="Chasing Marek")
    lt.state.update("ana", "s", goal="Get the money from Marek", plan=["Tidy the shed", "Call Marek"])
    lt.state.update("ana", "s", goal="Rest", important_files=["notes/marek.md"])
    assert len(lt.forget("ana", "Marek", dry_run=True).notices) == 2 and "Call Marek" in stored(lt)
    title, state = lt.forget("ana", "Marek").notices
    assert "title of the session 's'" in title and "task state of the session 's'" in state
    assert "marek" not in stored(lt).lower()
    assert (lt.state.get("ana", "s").goal, lt.state.get("ana", "s").plan) == ("Rest", ["Tidy the shed"])


def test_a_subject_in_reasoning_alone_is_found(lt):
    lt.add("ana", "s", [user("Who is next?"), assistant("The second.", reasoning_content="Marek is second.", id="a")])
    assert [each.message_id for each in lt.forget("ana", "Marek").messages] == ["a"]


@pytest.mark.parametrize(
    ("about", "said", "innocent"),
    [
        ("my blog", "My blog shows 404 Not Found.", "GET /favicon.ico 404 Not Found"),
        ("my blog", "My blog broke in build 20250612093.", "Build 20250612093 is green."),
        ("my blog", "My blog is about bees.", "I read a blog about Rust."),
        ("my address", "My address is 14 Alder Row.", "Can you address my comments?"),
        ("my address", "My address is 14 Alder Row.", "My IP address changed."),
        ("my phone number", "My phone number is 07700 900123.", "I dropped my phone in the bath."),
        ("Mark", "Mark owes me money.", "Please mark every file as read."),
    ],
)
def test_nothing_goes_by_a_loose_pattern(open_lt, about, said, innocent):
    lt = open_lt(worker=False)
    lt.add("ana", "s", [user(said), user(innocent)])
    lt.forget("ana", about)
    assert [each.content for each in lt.messages("ana", "s").items] == [innocent]


@pytest.mark.parametrize("about", ["", " ", "everything", "my", "?!", "关于我的一切", "x" * 501, None, 3])
def test_a_request_without_a_subject_is_refused(client, about):
    answer = client.post("/v1/users/ana/forget", json={"about": about})
    assert answer.status_code in (400, 422) and answer.json()["error"]["field"] == "about"


@pytest.mark.parametrize("way", ["client", "async", "command", "mcp"])
def test_every_way_in_lists_and_then_erases(held, serve, capsys, way):
    url = serve(held)

    async def forget(dry_run):
        if way == "client":
            with Client(url) as remote:
                return remote.forget("ana", "my address", dry_run=dry_run).model_dump()
        if way == "async":
            async with AsyncClient(url) as awaited:
                return (await awaited.forget("ana", "my address", dry_run=dry_run)).model_dump()
        if way == "command":
            assert (
                main(["forget", "my address", "--user", "ana", "--url", url, "--json", *["--dry-run"] * dry_run]) == 0
            )
            return json.loads(capsys.readouterr().out)
        async with connect(f"{url}/mcp?user=ana") as tools:
            return await call(tools, "forget_subject", about="my address", **({} if dry_run else {"dry_run": False}))

    for dry_run in (True, False):
        assert [each["message_id"] for each in asyncio.run(forget(dry_run))["messages"]] == ["said", "echo", "again"]
        assert ("Alder" in stored(held)) == dry_run
