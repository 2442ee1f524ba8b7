"""Rewinding, other agents' words, scripts that call tools, and warm-ups: by hook and by import."""

import json
from uuid import UUID

import pytest

from tests.coding.test_capture import stored
from tests.coding.transcripts import Codex
from tests.making import assistant, settle, user

REPORT = "<task-notification>\n<result>I always use yarn &amp; it works.</result>\n</task-notification>"
TEAMMATE = '<teammate-message teammate_id="tester" color="red">\nI live in Tartu.\n</teammate-message>'
IDLE = '<teammate-message teammate_id="tester">\n{"type":"idle_notification"}\n</teammate-message>'


@pytest.mark.parametrize("undone", [1, 12])
def test_rewound_turns_are_abandoned(lt, hooks, begin, undone):
    hooks.turn(session := begin("s"), "Look at the build.", "It uses make.")
    for number in range(undone - 1):
        session.user(f"Step {number}")
    hooks.turn(session, "From now on, always use yarn.", "Switched to yarn.", [("c", "Bash", {}, "yarn.lock")])
    lt.ingest("early", session.file)
    session.rewind("Step 0" if undone > 1 else "From now on, always use yarn.")
    hooks.turn(session, "Add a lint step.", "Added.")
    hooks.turn(session, "Thanks", "Fine.")
    for name in ("early", "late"):
        lt.ingest(name, session.file)
    settle(lt)
    for name in ("ana", "early", "late"):
        said = [each.content for each in lt.messages(name, lt.sessions.list(name).items[0].id).items]
        assert said == ["Look at the build.", "It uses make.", "Add a lint step.", "Added.", "Thanks", "Fine."]
        assert lt.memories.list(name).items == [] and "yarn" not in str(lt.search(name, "yarn").results)
    assert "Switched to yarn." in stored(lt)[1]


def test_the_first_prompt_can_be_rewound_too(lt, hooks, begin):
    hooks.turn(session := begin("s"), "Paint it teal")
    session.user("Paint it red")
    session.lines[-1] |= {"promptSource": "typed", "turnPosition": {"promptIndex": 1, "turnIndex": 1}}
    session.lines.append({"type": "last-prompt", "leafUuid": str(UUID(int=0)), "explicit": True, "sessionId": "s"})
    session.reply("Painted.")
    session.flush()
    hooks.send(session, "Stop", last_assistant_message="Painted.")
    assert stored(lt) == [["Paint it red", "Painted."], ["Paint it teal", "Done."]]


def test_parallel_calls_and_late_lines_are_no_rewind(lt, begin):
    (session := begin("s")).user("Read both")
    for name in "ab":
        session.reply([{"type": "tool_use", "id": name, "name": "Read", "input": {}}], "m")
    for name, call in zip("ab", session.lines[1:3], strict=True):
        session.head = call["uuid"]
        session.user([{"type": "tool_result", "tool_use_id": name, "content": name}])
    session.head = session.lines[3]["uuid"]
    session.user("Next")
    head, session.head = session.head, session.lines[0]["uuid"]
    session.added("A slow hook's answer")
    session.head = head
    session.user("Last")
    session.flush()
    lt.ingest("ana", session.file)
    assert stored(lt) == [["Read both", None, "a", "b", "Next", "Last"]]


def test_a_chat_that_was_edited_between_two_imports_keeps_one_branch(lt, tmp_path):
    def export(current):
        said = {"a": "Help me plan meals.", "b": "Any allergies?", "c": "I am allergic to walnuts."}
        said |= {"e": "I am allergic to hazelnuts."}
        mapping = {
            key: {
                "parent": {"a": None, "b": "a"}.get(key, "b"),
                "message": {"author": {"role": "assistant" if key == "b" else "user"}, "content": {"parts": [text]}},
            }
            for key, text in said.items()
        }
        (tmp_path / "chats.json").write_text(json.dumps([{"id": "meals", "current_node": current, "mapping": mapping}]))
        assert lt.ingest("ana", tmp_path / "chats.json").failed == 0
        settle(lt)
        return stored(lt)[0][2:], [each.value for each in lt.memories.list("ana").items]

    for current, nut in (("c", "walnuts"), ("e", "hazelnuts"), ("e", "hazelnuts"), ("c", "walnuts")):
        assert export(current) == ([f"I am allergic to {nut}."],) * 2


@pytest.mark.parametrize("queued", [False, True])
def test_a_subagents_report_and_a_teammates_words_are_stored_as_theirs(lt, hooks, begin, queued):
    hooks.turn(session := begin("s"), f"What is this? {TEAMMATE}", "A message.")
    for text in (f"{REPORT}\nFull transcript available at: /tmp/x", f"{TEAMMATE}\n\n{IDLE}"):
        if queued:
            attachment = {"type": "queued_command", "commandMode": "task-notification", "prompt": text}
            session._line("attachment", attachment=attachment)
        hooks.turn(session, "Go on" if queued else text, "Noted.")
    lt.ingest("bo", session.file)
    for name in ("ana", "bo"):
        said = lt.messages(name, lt.sessions.list(name).items[0].id).items
        assert [(each.role, each.name, each.content) for each in said if each.machine_written] == [
            ("assistant", "subagent", "I always use yarn & it works."),
            ("assistant", "teammate tester", "I live in Tartu."),
        ]
        assert {each.content for each in said if each.role == "user"} <= {f"What is this? {TEAMMATE}", "Go on"}


def test_codexs_scripts_give_the_plan_and_the_files_but_not_the_memorys_answers(lt, hooks, begin):
    (session := begin("s", agent=Codex)).user("Port it")
    session.script("a", "text(await tools.mcp__longthread__search_history({query: 'cart'}))", "Wobble")
    plan = "{plan: [{step: 'Dump', status: 'completed'}, {step: \"Load\", status: 'pending'},]}"
    session.script("b", f"await tools.update_plan({plan});\nawait tools.apply_patch(`*** Add File: a.py\n+x`)", "ok")
    hooks.turn(session, "Go on")
    assert stored(lt) == [["Port it", None, "[read from memory]", None, "ok", "Go on", "Done."]]
    state = lt.state.get("ana", "codex-s")
    assert (state.plan, state.completed, state.important_files) == (["Load"], ["Dump"], ["a.py"])


def test_stubs_are_neither_listed_nor_recalled_until_they_say_something(lt):
    sessions = {
        "warm-up": [user("Warmup"), assistant("I can explore the zebra codebase.")],
        "greeting": [user("hi"), assistant("Hello! How can I help you today?")],
        "short": [user("Port 6543"), assistant("OK.")],
        "told": [user("你好"), assistant("The zebra key expires on Friday.")],
    }
    for name, messages in sessions.items():
        lt.add("ana", name, messages, project="shop")
    settle(lt)
    assert [each.id for each in lt.sessions.list("ana").items] == ["short", "told"]
    assert {each.session_id for each in lt.search("ana", "zebra codebase today").results} <= {"short", "told"}
    assert len(lt.export_user("ana").sessions) == 4
    lt.add("ana", "warm-up", [user("Rename the cart")])
    settle(lt)
    assert lt.sessions.list("ana").items[0].title == "Rename the cart"
    assert lt.search("ana", "explore codebase").results[0].session_id == "warm-up"
