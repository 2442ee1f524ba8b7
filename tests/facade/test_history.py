from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from urllib.parse import quote

import pytest

from longthread import ConflictError, InvalidInputError, NotFoundError
from tests.making import assistant, calls, chatter, day, framed, result, settle, text_in, user

EVERY_SHAPE = [
    {"role": "system", "content": "Be brief."},
    {"role": "developer", "content": [{"type": "text", "text": "Use metric units."}]},
    user("  spaces, a tab\t and\r\nline ends stay \n", name="Ana Lúcia"),
    user(
        [{"type": "text", "text": "看这张图"}, {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}}]
    ),
    user([{"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}]),
    calls("a", "b"),
    result("a", "42"),
    result("b", [{"type": "text", "text": "43"}]),
    {"role": "assistant", "tool_calls": [{"id": "c", "type": "custom", "custom": {"name": "sh", "input": "ls"}}]},
    {"role": "assistant", "content": None, "function_call": {"name": "old", "arguments": "{}"}},
    {"role": "function", "name": "old", "content": "done"},
    assistant(None, refusal="I cannot.", annotations=[], vendor={"trace": [1, 2.5, None]}),
    user(""),
]


def test_every_shape_comes_back_as_sent(client, lt):
    sent = [{**each, "id": f"m{at}", "created_at": "2025-03-02T09:30:00+08:00"} for at, each in enumerate(EVERY_SHAPE)]
    added = client.post("/v1/users/ana/sessions/s/messages", json={"messages": sent}).json()
    assert added == {"added": len(sent), "duplicates": 0, "ids": [each["id"] for each in sent]}
    assert client.get("/v1/users/ana/sessions/s/messages").json() == {"messages": sent, "next_cursor": None}
    assert settle(lt).messages == len(sent)


def test_a_message_without_id_or_time_gets_both(lt):
    added = lt.add("ana", "s", [user("hello"), user("hello")])
    stored = lt.messages("ana", "s").items
    assert [each.id for each in stored] == added.ids and len(set(added.ids)) == 2
    assert all(each.time_inferred and each.created_at for each in stored)


def test_resending_adds_nothing(lt):
    lt.add("ana", "s", [user("one", id="1")])
    again = lt.add("ana", "s", [user("one", id="1", name=None), user("two", id="2"), user("two", id="2")])
    assert (again.added, again.duplicates, again.ids) == (1, 2, ["1", "2", "2"])
    assert lt.add("ana", "other", [user("else", id="1")]).added == 1


@pytest.mark.parametrize(
    ("bad", "error"),
    [
        (user("changed", id="1"), ConflictError),
        (assistant("one", id="1"), ConflictError),
        (user("changed", id="2"), ConflictError),
        ({"role": "robot", "content": "x"}, InvalidInputError),
        (user("x", created_at="soon"), InvalidInputError),
        (user("x", score=float("nan")), InvalidInputError),
    ],
)
def test_a_batch_is_stored_whole_or_not_at_all(lt, bad, error):
    lt.add("ana", "s", [user("one", id="1")])
    with pytest.raises(error):
        lt.add("ana", "s", [user("two", id="2"), bad])
    assert [each.content for each in lt.messages("ana", "s").items] == ["one"]
    assert lt.status("ana").messages == 1


def test_a_refused_first_write_leaves_no_session(lt):
    with pytest.raises(ConflictError):
        lt.add("ana", "s", [user("a", id="1"), user("b", id="1")])
    assert lt.sessions.list("ana").items == []


@pytest.mark.parametrize("limit", [1, 5, 7])
def test_pages_hold_each_message_once_in_the_order_sent(lt, limit):
    lt.add("ana", "s", [user(str(at), created_at=day(3, 1) - timedelta(days=at)) for at in range(10)])
    seen, cursor = [], None
    while True:
        page = lt.messages("ana", "s", limit=limit, cursor=cursor)
        assert 0 < len(page.items) <= limit
        seen += [each.content for each in page.items]
        if (cursor := page.next_cursor) is None:
            break
    assert seen == [str(at) for at in range(10)]


def test_any_printable_text_is_an_id(client):
    ids = ["a/b", "..", "a b?c#d", "100%", "%2F", "张三", "'; DROP TABLE users; --", "A", "a", "x" * 256]
    for name in ids:
        part = quote(name, safe="").replace(".", "%2E")
        session = f"/v1/users/{part}/sessions/{part}"
        assert client.post(f"{session}/messages", json={"messages": [user(name, id=name)]}).json()["added"] == 1
        assert client.get(f"{session}/messages/{part}").json()["content"] == name
        assert client.put(f"/v1/users/{part}/memories/{part}", json={"value": 1}).json()["key"] == name
        assert [each["id"] for each in client.get(f"/v1/users/{part}/sessions").json()["sessions"]] == [name]


def test_concurrent_appends_lose_nothing_and_do_not_interleave(lt):
    def write(writer):
        pairs = [[user("q", id=f"{writer}-{at}-q"), assistant("a", id=f"{writer}-{at}-a")] for at in range(5)]
        return sum(lt.add("ana", "s", pair).added for pair in pairs)

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(write, [0, 1, 2, 3] * 2)) == 40  # every batch is sent twice
    ids = [each.id for each in lt.messages("ana", "s").items]
    assert len(set(ids)) == lt.sessions.get("ana", "s").messages == 40
    assert [each[:-1] for each in ids[::2]] == [each[:-1] for each in ids[1::2]]


def test_one_users_words_show_on_no_read_path_of_another(client, lt):
    for name, marker in (("ana", "Zanzibarite"), ("bo", "Quokkaville")):
        said = f"I live in {marker}. Priya Nair and I work on Project Atlas in {marker}."
        lt.add(name, "s", [user(said, id="m"), *chatter(6)], title=marker)
        lt.memories.remember(name, "home", marker, pinned=True)
        lt.state.update(name, "s", goal=marker)
        lt.sessions.close(name, "s")
        settle(lt, name)
    session = ["", "/messages", "/messages/m", "/snapshot", "/summaries", "/state", "/state/versions"]
    session += ["/state/versions/1", "/state/compare?old=0&new=1"]
    routes = ["sessions", "summaries", "memories", "memories/home", "memories/home/history", "profile"]
    answers = [client.get(f"/v1/users/bo/{each}") for each in routes + [f"sessions/s{each}" for each in session]]
    for text in ("Where do Priya Nair and I work on Project Atlas?", "Sum up Project Atlas"):
        answers.append(client.post("/v1/users/bo/search", json={"query": text}))
        for more in ({}, {"session_id": "s", "window_messages": 1}):
            answers.append(client.post("/v1/users/bo/context", json={"input": text, "trace": True, **more}))
    for answer in answers:
        assert "Quokkaville" in answer.text and "Zanzibarite" not in answer.text, answer.url
    assert all("Zanzibarite" not in each.text for each in lt.search("bo", "Zanzibarite").results)
    assert len(lt.context("nobody", "Zanzibarite", session_id="s").messages) == 1
    with pytest.raises(NotFoundError):
        lt.messages("nobody", "s")


@pytest.mark.parametrize("worker", [True, False])
def test_a_write_is_found_at_once_with_the_embedder_down(open_lt, embedder, worker):
    embedder.go_down()
    lt = open_lt(worker=worker)
    lt.add("ana", "s", [user("The spare key is under the blue pot.", id="key"), *chatter(4)])
    lt.memories.remember("ana", "alarm_code", "7731")
    found = lt.search("ana", "spare key")
    assert found.results[0].message_id == "key" and "Only keywords" in found.notices[0]
    context = lt.context("ana", "Where is the spare key, and what is the alarm code?")
    assert "blue pot" in framed(context, "recalled_history") and "7731" in framed(context, "memories")


def test_chinese_is_found_by_keywords_alone(lt, embedder):
    embedder.go_down()
    said = {
        "过敏": "医生说我对花粉过敏，春天要少出门。",
        "护照": "我的护照放在书房的第二个抽屉里。",
        "小王": "昨天和小王讨论了下个季度的安排。",
        "PostgreSQL": "我们把订单库迁移到PostgreSQL集群了。",
        "A股": "他最近一直在研究A股的走势。",
        "iPhone手机": "给妈妈买的iPhone手机周五到货。",
    }
    lt.add("ana", "s", [user(text, id=query) for query, text in said.items()])
    assert [lt.search("ana", query).results[0].message_id for query in said] == list(said)


def test_an_old_chat_keeps_its_dates(lt):
    said = "I moved to Porto last week."
    lt.add("ana", "old", [user(said, id="m", created_at=day(5, 10, 2023))], background=True)
    settle(lt)
    context = lt.context("ana", "When did I move to Porto?")
    assert context.passages[0].created_at == day(5, 10, 2023)
    assert "[2023-05-10 Wed old]\nuser: " + said in text_in(context)
    assert [each.valid_from for each in lt.memories.list("ana").items] == [day(5, 10, 2023)]
    assert {each.started_at for each in lt.summaries.of_session("ana", "old")} == {day(5, 10, 2023)}
    assert lt.search("ana", "Porto", since=day(1, 1, 2024)).results == []


def test_the_default_limits_take_two_megabytes_and_a_thousand_messages(open_lt):
    lt = open_lt(worker=False)
    large = "A line of a very long report.\n" * 70_000
    assert lt.add("ana", "s", [user(large, id="large"), *chatter(999)]).added == 1000
    assert lt.message("ana", "s", "large").content == large
