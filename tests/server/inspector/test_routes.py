"""The inspector's own routes."""

import io
import json
import re
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import longthread.server.inspector
from longthread.records.inspection import LINE_CHARS

U = "/v1/users/ana"
STATIC = Path(longthread.server.inspector.__file__).with_name("static")
BINARY = {"Content-Type": "application/octet-stream"}
CHAT = json.dumps([{"role": "user", "content": "钥匙在花盆下面"}, {"role": "assistant", "content": "Noted."}]).encode()


def said(*texts, **more):
    return [{"id": f"m{at}", "role": "user", "content": text, **more} for at, text in enumerate(texts, 1)]


def named(entities):
    return {each["label"]: each["mentions"] for each in entities}


def test_the_page_is_served_under_the_policy_with_its_files(client):
    for path in ("/ui", "/ui/"):
        policy = client.get(path).headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "trusted-types 'none'" in policy and "unsafe" not in policy
    assert client.get("/ui/app.js").headers["Content-Type"].startswith("text/javascript")
    assert client.get("/ui/absent.js").status_code == 404


def test_no_script_parses_markup_or_names_another_host():
    for file in STATIC.rglob("*.*"):
        text = file.read_text(encoding="utf-8").replace("http://www.w3.org/2000/svg", "")
        assert not re.search(r"innerHTML|outerHTML|insertAdjacentHTML|DOMParser|\beval\(|https?://", text), file


def test_a_page_of_a_transcript_is_a_slice_of_the_session_whatever_was_deleted(lt, client):
    lt.add("ana", "s", said(*(f"number {n}" for n in range(30))))
    for gone in (1, 7, 8, 9, 30):
        lt.delete_message("ana", "s", f"m{gone}")
    seqs = [n for n in range(1, 31) if n not in (1, 7, 8, 9, 30)]

    @given(st.sampled_from(["around", "before", "after", "end"]), st.sampled_from(seqs), st.integers(1, 30))
    def check(anchor, seq, limit):
        place = {"around": {"around": f"m{seq}"}, "end": {}}.get(anchor, {anchor: seq})
        page = client.get(f"{U}/sessions/s/transcript", params={**place, "limit": limit}).json()
        at = seqs.index(seq)
        start = max(0, at - limit // 2)
        wanted = {
            "around": seqs[start : start + limit],
            "before": seqs[:at][-limit:],
            "after": seqs[at + 1 :][:limit],
            "end": seqs[-limit:],
        }[anchor]
        assert [line["seq"] for line in page["lines"]] == wanted
        assert not wanted or seqs[page["earlier"] : len(seqs) - page["later"]] == wanted

    check()


def test_a_long_message_comes_in_parts(lt, client):
    text = "".join(f"第{n}行😀 " for n in range(4000))
    lt.add("ana", "s", said("short", text))
    short, long = client.get(f"{U}/sessions/s/transcript", params={"around": "m2", "offset": 9000}).json()["lines"]
    assert (short["text"], short["offset"]) == ("short", 0)
    assert (long["text"], long["offset"], long["length"]) == (text[9000 : 9000 + LINE_CHARS], 9000, len(text))


@pytest.mark.parametrize(
    ("path", "status", "field"),
    [
        ("sessions/other/transcript", 404, "session_id"),
        ("sessions/s/transcript?around=m9", 404, "around"),
        ("sessions/s/transcript?limit=0", 422, "limit"),
        (f"sessions/s/transcript?before={10**30}", 422, "before"),
        ("entities/nobody", 404, "name"),
        ("entities/a%00b", 422, "name"),
    ],
)
def test_a_mistake_names_its_field(lt, client, path, status, field):
    lt.add("ana", "s", said("hello"))
    answer = client.get(f"{U}/{path}")
    assert (answer.status_code, answer.json()["error"]["field"]) == (status, field)


def test_a_neighbourhood_counts_shared_passages_of_this_user_only(lt, client):
    lt.add("ana", "s", said("I met Priya in Lisbon.", "Later Priya left Lisbon.", "I told Priya about Tomasz."))
    lt.add("bo", "s", said("I saw Priya in Oslo."))
    lt.wait("ana"), lt.wait("bo")
    assert client.get(f"{U}/entities").json()["entities"][0] == {"name": "priya", "label": "Priya", "mentions": 3}
    assert named(client.get(f"{U}/entities?containing=LISB").json()["entities"]) == {"Lisbon": 2}
    assert client.get(f"{U}/entities?containing=%25").json()["entities"] == []
    found = client.get(f"{U}/entities/Priya").json()
    assert named(found["neighbours"]) == {"Lisbon": 2, "Tomasz": 1}
    assert [each["passage"]["message_id"] for each in found["latest"]] == ["m3", "m2", "m1"]


def test_mentions_are_in_the_order_of_time_and_a_name_is_not_listed_by_its_parts(lt, client):
    lt.add("ana", "new", said("I met Priya Nair about src/OldApp.py.", created_at="2025-05-01T00:00:00Z"))
    lt.add("ana", "old", said("I told Priya about Tomasz McKay.", created_at="2024-05-01T00:00:00Z"))
    lt.wait("ana")
    listed = {"Priya": 2, "Priya Nair": 1, "src/OldApp.py": 1, "Tomasz McKay": 1}
    assert named(client.get(f"{U}/entities").json()["entities"]) == listed
    found = client.get(f"{U}/entities/priya").json()
    assert [each["passage"]["session_id"] for each in found["latest"]] == ["new", "old"]
    assert named(found["neighbours"]) == {"src/OldApp.py": 1, "Tomasz McKay": 1}


def test_tasks_and_agents(lt, client):
    lt.state.update("ana", "s", goal="first")
    lt.state.update("ana", "s", goal="second")
    lt.state.update("ana", "s", goal="private", agent_id="coder")
    lt.state.update("bo", "s", goal="other", agent_id="spy")
    lt.memories.remember("ana", "k", "v", agent_id="writer")
    tasks = client.get(f"{U}/tasks").json()["tasks"]
    assert [(t["agent_id"], t["version"], t["goal"]) for t in tasks] == [("coder", 1, "private"), (None, 2, "second")]
    assert client.get(f"{U}/agents").json() == {"agents": ["writer"]}


def test_another_tenants_user_of_the_same_name_shows_nothing(lt, client):
    other = lt.for_tenant("other")
    other.add("ana", "s", said("I met Priya in Lisbon."))
    other.state.update("ana", "s", goal="theirs", agent_id="coder")
    other.wait("ana")
    for path in ("past", "entities", "tasks", "agents"):
        assert not any(client.get(f"{U}/{path}").json().values())
    assert client.get(f"{U}/sessions/s/transcript").status_code == client.get(f"{U}/entities/priya").status_code == 404


def test_an_upload_is_imported_once(lt, client):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("chat.json", CHAT)
    first, again = (
        client.post(f"{U}/imports?name=导出.zip", content=packed.getvalue(), headers=BINARY).json() for _ in range(2)
    )
    assert (first["added"], again["added"], again["duplicates"]) == (2, 0, 2)
    assert lt.messages("ana", first["session_ids"][0]).items[0].content == "钥匙在花盆下面"


def test_an_uploads_name_is_a_label_and_never_a_path(lt, client, tmp_path):
    (tmp_path / "chat.json").write_bytes(CHAT)
    report = client.post(f"{U}/imports", params={"name": str(tmp_path / "chat.json")}, headers=BINARY).json()
    assert (report["added"], report["failed"], lt.status("ana").messages) == (0, 1, 0)


def test_an_upload_takes_the_importers_options(lt, client):
    table = "speaker,text\n小王,你好\n小李,早\n".encode("gbk")
    options = {"name": "a.csv", "human": ["小李"], "encoding": "gbk", "session_id": "s"}
    assert client.post(f"{U}/imports", params=options, content=table, headers=BINARY).json()["added"] == 2
    assert [(m.role, m.content) for m in lt.messages("ana", "s").items] == [("assistant", "你好"), ("user", "早")]


@pytest.mark.parametrize(
    ("query", "kind", "field"),
    [
        ("", "application/octet-stream", "name"),
        ("name=a.json&timezone=Mars", "application/octet-stream", "timezone"),
        ("name=a.json", "multipart/form-data; boundary=x", "Content-Type"),
    ],
)
def test_a_refused_upload_stores_nothing(lt, client, query, kind, field):
    answer = client.post(f"{U}/imports?{query}", content=CHAT, headers={"Content-Type": kind})
    assert (answer.status_code, answer.json()["error"]["field"], lt.status("ana").messages) == (422, field, 0)


def test_past_values_keep_to_their_project_and_agent(lt, client):
    for value in ("Oslo", "Porto"):
        lt.memories.remember("ana", "city", value)
    lt.memories.remember("ana", "code", 7, ttl_seconds=1e-6, project="api")
    lt.memories.remember("ana", "draft", "x", ttl_seconds=1e-6, agent_id="coder")

    def past(**scope):
        return {each["value"]: each["status"] for each in client.get(f"{U}/past", params=scope).json()["memories"]}

    assert past() == {"Oslo": "replaced", "Porto": "current", 7: "expired"}
    assert past(project="web", agent_id="coder") == {"Oslo": "replaced", "Porto": "current", "x": "expired"}


def test_pinning_a_memory_that_was_shown_masked_keeps_its_words_and_a_taken_key_is_not_moved_onto(lt, client):
    def amend(seen, action, **changes):
        return client.post(f"{U}/amendments", json={"seen": seen.model_dump(mode="json"), "action": action, **changes})

    rule = "From now on, always deploy with ghp_x7Kq9mZt2LpV4nRw8YbC3dFh6JsA1eGu5TiO."
    lt.add("ana", "s", said(rule))
    lt.wait("ana")
    (seen,) = lt.memories.list("ana").items
    assert [amend(seen, "correct", value=seen.value, pinned=True).status_code for _ in "12"] == [200, 409]
    (pinned,) = lt.memories.list("ana").items
    assert (pinned.origin, pinned.pinned, "ghp_x7" in pinned.value) == ("quoted", True, False)
    here, _ = (lt.memories.remember("ana", "runner", name, project=name) for name in ("api", "web"))
    assert amend(here, "move", project="web").json()["error"]["field"] == "project"
    assert (
        amend(here, "move", project="").is_success and lt.memories.recall("ana", "runner", project="cli").value == "api"
    )


def test_an_expired_memory_that_is_brought_back_still_goes_with_its_message(lt):
    lt.add("ana", "s", said("I live in Tartu."))
    lt.wait("ana")
    (was,) = lt.memories.list("ana").items
    lt.memories.remember("ana", was.key, was.value, ttl_seconds=1e-6)
    assert lt.memories.remember("ana", was.key, was.value).source == was.source
    lt.delete_session("ana", "s")
    assert lt.memories.list("ana").items == []
