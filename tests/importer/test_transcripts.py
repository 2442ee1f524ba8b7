"""Claude Code and Codex."""

import json

import pytest


def line(number, kind, content, reply=None, **fields):
    message = {"role": kind, "content": content, "id": reply}
    own, time = f"00000000-0000-4000-9000-{number:012}", f"2025-05-06T07:08:{number:02}Z"
    return {"type": kind, "uuid": own, "sessionId": "s", "timestamp": time, "message": message, **fields}


def text(words):
    return [{"type": "text", "text": words}]


def use(own):
    return [{"type": "tool_use", "id": own, "name": "Read", "input": {"path": own}}]


def result(own):
    return [{"type": "tool_result", "tool_use_id": own, "content": f"\x1b[31mfile {own}\x1b[0m"}]


TRANSCRIPT = [
    {"type": "file-history-snapshot", "snapshot": {}},
    {"type": "summary", "summary": "Reading files", "leafUuid": "x"},
    line(1, "user", "read a and b"),
    line(2, "assistant", [{"type": "thinking", "thinking": "private", "signature": "sig"}], "r1"),
    line(3, "assistant", text("Reading"), "r1"),
    line(4, "assistant", text("Reading both."), "r1"),
    line(5, "assistant", use("a"), "r1"),
    line(6, "assistant", use("b"), "r1"),
    line(7, "user", result("b"), toolUseResult="file b"),
    line(8, "assistant", use("c"), "r1"),
    line(9, "user", result("a")),
    line(10, "assistant", text("Done."), "r2"),
]


def test_a_reply_over_several_lines_is_one_message(store):
    report = store.take_lines(TRANSCRIPT)
    assert store.said == [
        ("user", "read a and b"),
        ("assistant", 'Reading both.\nRead({"path":"a"})\nRead({"path":"b"})\nRead({"path":"c"})'),
        ("tool", "file b"),
        ("tool", "file a"),
        ("assistant", "Done."),
    ]
    assert [m.tool_call_id for m in store.messages[2:4]] == ["b", "a"]
    assert list(store.titles.values()) == ["Reading files"]
    assert report.failed == 0


def test_a_transcript_imported_after_every_line_loses_and_repeats_nothing(store):
    for end in range(3, len(TRANSCRIPT) + 1):
        assert store.take_lines(TRANSCRIPT[:end]).failed == 0
    everything = "\n".join(said for _, said in store.said)
    for piece in ("Reading both.", '"a"', '"b"', '"c"', "file a", "file b", "Done."):
        assert everything.count(piece) == 1
    assert store.take_lines(TRANSCRIPT).added == 0


@pytest.mark.parametrize("replayed_as", ["s", "fork"])
def test_a_fork_adds_only_its_own_lines(store, replayed_as):
    store.take_lines(TRANSCRIPT)
    fork = [{**old, "sessionId": replayed_as} for old in TRANSCRIPT[2:]] + [line(11, "user", "new", sessionId="fork")]
    assert store.take_lines(fork).added == 1


def test_only_what_the_person_typed_is_theirs(store):
    queued = {"type": "queued_command", "prompt": text("and the tests")}
    store.take_lines(
        [
            line(1, "user", "expanded skill", isMeta=True),
            line(2, "user", "<command-name>/clear</command-name>\n<command-args></command-args>"),
            line(3, "user", "<local-command-stdout>ok</local-command-stdout>"),
            line(4, "user", text("[Request interrupted by user for tool use]")),
            line(13, "user", "[Request interrupted by user] wait"),
            line(5, "user", "Stop hook feedback:\nrun the linter"),
            line(6, "user", "<task-notification>done</task-notification>"),
            line(7, "user", "<system-reminder>be careful</system-reminder>\nfix the bug"),
            line(8, "attachment", None, attachment=queued),
            line(9, "attachment", None, attachment={**queued, "commandMode": "task-notification"}),
            line(10, "user", "<command-name>/plan</command-name><command-args>a release</command-args>"),
            line(11, "user", "Earlier we fixed a bug.", isCompactSummary=True),
            line(12, "user", "Search the repo", isSidechain=True, agentId="a1"),
        ]
    )
    assert [(m.role, m.content, m.machine_written) for m in store.messages] == [
        ("user", "wait", False),
        ("user", "fix the bug", False),
        ("user", "and the tests", False),
        ("user", "a release", False),
        ("assistant", "Earlier we fixed a bug.", True),
        ("user", "Search the repo", True),
    ]
    assert len(store.sessions) == 2


def item(kind, envelope="response_item", **fields):
    return {"timestamp": "2025-10-01T09:00:00Z", "type": envelope, "payload": {"type": kind, **fields}}


def says(role, *texts):
    return item("message", role=role, content=[{"type": "input_text", "text": words} for words in texts])


ROLLOUT = [
    item(None, "session_meta", id="child"),
    item(None, "session_meta", id="parent"),
    says("developer", "sandbox rules"),
    says("user", "# AGENTS.md instructions for /x", "<environment_context>cwd</environment_context>", "yes"),
    item("user_message", "event_msg", message="yes"),
    item("reasoning", encrypted_content="gAAAA"),
    item("function_call", name="shell", call_id="c1", arguments='{"cmd":"ls"}'),
    item("function_call_output", call_id="c1", output=json.dumps({"output": "a.py", "metadata": {}})),
    item("custom_tool_call", name="apply_patch", call_id="c2", input="*** patch"),
    item("custom_tool_call_output", call_id="c2", output=[{"type": "input_text", "text": "applied"}]),
    says("user", "<turn_aborted>interrupted</turn_aborted>"),
    item(None, "compacted", message="", replacement_history=[says("user", "yes")["payload"]]),
    says("user", "yes"),
]


def test_codex_items_are_read_once_without_injected_context(store):
    store.take_lines(ROLLOUT[:7])
    report = store.take_lines(ROLLOUT)
    assert store.said == [
        ("user", "yes"),
        ("assistant", 'shell({"cmd":"ls"})'),
        ("tool", "a.py"),
        ("assistant", "apply_patch(*** patch)"),
        ("tool", "applied"),
        ("user", "yes"),
    ]
    assert (report.session_ids, report.added, report.duplicates, report.failed) == (["codex-child"], 4, 2, 0)


def test_codex_keeps_a_compactions_summary_once(store):
    written = says("assistant", "We listed it.") | {"metadata": {"compaction_output": True}}
    store.take_lines([ROLLOUT[0], written, item(None, "compacted", message="So far: We listed it.")])
    assert store.said == [("assistant", "So far: We listed it.")]


def test_codex_without_an_envelope_takes_its_headers_time(store):
    header = {"id": "old", "timestamp": "2025-06-01T12:00:00Z", "instructions": None}
    store.take_lines([header, {"record_type": "state"}, says("user", "hello")["payload"]])
    assert (list(store.sessions), store.said) == (["codex-old"], [("user", "hello")])
    assert (store.times, store.messages[0].time_inferred) == (["2025-06-01T12:00:00+00:00"], True)


def test_codex_events_stand_in_when_there_are_no_items(store):
    store.take_lines([ROLLOUT[0], ROLLOUT[4], item("agent_message", "event_msg", message="Good.")])
    assert store.said == [("user", "yes"), ("assistant", "Good.")]
