import json

import pytest

from longthread import ConflictError, InvalidInputError, NotFoundError
from longthread.records.base import to_json
from tests.making import calls, chatter, day, result, settle, user


def test_create_list_and_read(lt):
    generated = lt.sessions.create("ana")
    lt.sessions.create("ana", "s", title="Plans")
    lt.add("ana", "s", [user("hello", created_at=day(3, 2))])
    first = lt.sessions.list("ana", limit=1)
    (second,) = lt.sessions.list("ana", cursor=first.next_cursor).items
    assert first.items == [generated] and second == lt.sessions.get("ana", "s")
    assert (second.title, second.messages, second.last_message_at) == ("Plans", 1, day(3, 2))
    with pytest.raises(NotFoundError):
        lt.sessions.get("ana", "other")


def test_a_closed_session_is_summarised_and_takes_nothing_new_until_resumed(lt):
    lt.add("ana", "s", chatter(3))
    assert lt.sessions.close("ana", "s").closed_at == lt.sessions.close("ana", "s").closed_at is not None
    settle(lt)
    assert lt.summaries.of_session("ana", "s")[0].sources == ["c0", "c2"]
    assert lt.add("ana", "s", chatter(3)).duplicates == 3
    with pytest.raises(ConflictError, match="Resume"):
        lt.add("ana", "s", chatter(4))
    with pytest.raises(ConflictError, match="Resume"):
        lt.state.update("ana", "s", goal="More")
    assert lt.sessions.resume("ana", "s").closed_at is None
    assert lt.add("ana", "s", chatter(4)).added == 1


@pytest.fixture
def source(open_lt):
    lt = open_lt("source", compact_messages=6, summariser=lambda excerpts, _: f"Paid for: {excerpts[0].text[:30]}")
    history = [user("I live in Lisbon. \ud800", name="Ana"), *chatter(40), calls("a"), result("a", "好"), calls("b")]
    lt.add("ana", "s", history, title="Crates")
    lt.state.update("ana", "s", goal="Count the crates")
    lt.state.update("ana", "s", add={"facts": [{"text": "40", "source": "lookup"}]})
    lt.state.update("ana", "s", agent_id="coder", hypotheses=["One is missing"])
    settle(lt)
    return lt


def exported(lt):
    return json.loads(to_json(lt.sessions.export("ana", "s")))


def test_a_loaded_snapshot_gives_the_same_context(source, open_lt):
    target = open_lt("target", compact_messages=6)
    target.add("bo", "x", chatter(3))  # so that the two stores' keys differ
    assert target.sessions.load("ana", exported(source)).added == 44
    settle(target)
    for text in ("Carry on.", "Where do I live?", "Sum up the crates"):
        for budget in (1500, 32_000):
            options = {"session_id": "s", "budget": budget, "agent_id": "coder", "window_messages": 6}
            assert target.context("ana", text, **options).messages == source.context("ana", text, **options).messages
    assert exported(target) == exported(source)


def test_loading_again_adds_only_what_is_new(source, lt):
    lt.sessions.load("ana", earlier := exported(source), session_id="copy")
    source.add("ana", "s", [result("b", "late")])
    source.state.update("ana", "s", next_action="Report")
    assert lt.sessions.load("ana", exported(source), session_id="copy").added == 1
    assert lt.sessions.load("ana", earlier, session_id="copy").added == 0
    assert lt.state.get("ana", "copy").next_action == "Report"


def test_a_snapshot_is_never_mixed_into_other_work(source, lt):
    lt.add("ana", "talk", [user("Something else")])
    lt.state.update("ana", "task", goal="Something else")
    for session in ("talk", "task"):
        before = lt.sessions.export("ana", session)
        with pytest.raises(ConflictError, match="under a new id"):
            lt.sessions.load("ana", exported(source), session_id=session)
        assert lt.sessions.export("ana", session) == before


def test_a_damaged_snapshot_is_refused_whole(source, lt):
    good = exported(source)
    damages = [
        {"version": 2},
        {"summaries": [good["summaries"][0] | {"sources": ["nowhere"]}]},
        {"states": [good["states"][0] | {"version": 2**31 - 1}]},
        {"states": [good["states"][0] | {"plan": ["x" * 500] * 100}]},
    ]
    for damage in damages:
        with pytest.raises(InvalidInputError):
            lt.sessions.load("ana", good | damage)
    assert lt.sessions.list("ana").items == []


def test_a_snapshot_with_only_coarse_summaries_leaves_no_job_running_for_ever(source, open_lt):
    snapshot = exported(source)
    snapshot["summaries"] = [each for each in snapshot["summaries"] if each["level"]]
    snapshot["states"][0]["updated_at"] = "2025-03-02T09:30:00"
    target = open_lt("target", compact_messages=6)
    target.sessions.load("ana", snapshot)
    settle(target)
    assert target.summaries.of_session("ana", "s")[0].sources[-1] == snapshot["messages"][-1]["id"]
