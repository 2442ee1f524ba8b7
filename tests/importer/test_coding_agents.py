"""Cursor, Gemini CLI and OpenCode."""

import json
import sqlite3
from contextlib import closing

import pytest

from longthread.importer.run import import_files

SAID = [("user", "Count them."), ("assistant", 'Counting.\nread({"path":"/srv/my-garden/a"})'), ("tool", "14")]
SAID += [("assistant", "Fourteen.")]
ARGUMENTS = {"path": "/srv/my-garden/a"}
UUID = "7c1f0000-0000-4000-8000-000000000001"


def cursor(role, *blocks):
    blocks = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
    return {"role": role, "message": {"content": blocks}}


STAMP = "<timestamp>Tuesday, Mar 4, 2025, 3:37 PM (UTC-4)</timestamp>"
CURSOR = [
    cursor("user", "<user_info>\nOS: linux\n</user_info>"),
    cursor("user", f"{STAMP}\n<attached_files>x</attached_files>\n<user_query>\nCount them.\n</user_query>"),
    cursor("assistant", "Counting.\n\n[REDACTED]", {"type": "tool_use", "name": "read", "input": ARGUMENTS}),
    cursor("assistant", "[REDACTED]"),
    {"type": "turn_ended", "status": "success"},
    cursor("assistant", "Fourteen."),
]


def test_cursor(store):
    store.take_lines(CURSOR[:3], name=f"{UUID}.jsonl")
    report = store.take_lines(CURSOR, name=f"{UUID}.jsonl")
    assert (store.said, report.added, report.failed) == ([*SAID[:2], SAID[3]], 1, 0)
    assert (report.session_ids, set(store.times)) == ([f"cursor-{UUID}"], {"2025-03-04T15:37:00-04:00"})


@pytest.mark.parametrize(("zone", "offset"), [("UTC", "+00:00"), ("UTC+8", "+08:00"), ("UTC+5:30", "+05:30")])
def test_cursor_zones_and_subagents(store, zone, offset):
    line = cursor("user", STAMP.replace("UTC-4", zone) + "<user_query>Look.</user_query>")
    store.take_lines([line], name=f"{UUID}/subagents/{UUID}.jsonl")
    assert (store.times, store.messages[0].machine_written) == ([f"2025-03-04T15:37:00{offset}"], True)


def gemini(own, kind, said, **fields):
    return {"id": own, "timestamp": "2025-03-04T09:00:05.000Z", "type": kind, "content": said, **fields}


HEADER = {"sessionId": "g1", "projectHash": "ab", "startTime": "2025-03-04T09:00:00.000Z"}
RESULT = [{"functionResponse": {"id": "c1", "name": "read", "response": {"output": "14"}}}]
TOOL = {"id": "c1", "name": "read", "args": ARGUMENTS}
REFERENCED = [{"text": "Count them."}, {"text": "\n--- Content from referenced files ---"}, {"text": "fern"}]
GEMINI = [
    HEADER,
    gemini("0", "user", [{"text": "<session_context>\n- **Workspace Directories:**\n  - /srv/my-garden\n"}]),
    gemini("1", "user", REFERENCED),
    gemini("2", "gemini", "Counting.", thoughts=[{"subject": "Plan", "description": "hmm"}]),
    gemini("2", "gemini", "Counting.", toolCalls=[TOOL]),
    gemini("2", "gemini", "Counting.", toolCalls=[{**TOOL, "result": RESULT}]),
    gemini("3", "user", RESULT),
    gemini("4", "info", "Update available"),
    gemini("5", "gemini", "Fourteen."),
    {"$set": {"summary": "Seeds"}},
]


def test_gemini_cli_lines_equal_the_older_object(store):
    report = store.take_lines(GEMINI)
    assert (store.said, store.titles, report.failed) == (SAID, {"gemini-cli-g1": "Seeds"}, 0)
    assert set(store.times) == {"2025-03-04T09:00:05+00:00"}
    older = store.take({**HEADER, "messages": [GEMINI[2], GEMINI[5], GEMINI[8]]})
    assert (older.added, older.duplicates, older.failed) == (0, 4, 0)


def test_gemini_cli_imported_after_every_line_stores_everything_once(store):
    assert [store.take_lines(GEMINI[:end]).failed for end in range(3, len(GEMINI) + 1)] == [0] * 8
    assert "\n".join(text for _, text in store.said) == "\n".join(text for _, text in SAID)


def test_gemini_cli_forgets_a_rewind_but_not_a_compression(store):
    recap = "<state_snapshot>Counted.</state_snapshot>"
    later = [
        gemini("6", "user", "Wrong turn."),
        {"$rewindTo": "6"},
        gemini("7", "user", [{"text": recap}]),
        gemini("8", "gemini", [{"text": "Got it. Thanks for the additional context!"}]),
        gemini("9", "gemini", [{"text": "Fourteen."}]),
        {"$patch": {"removeIds": ["1", "2", "3", "5"]}},
        {"$set": {"messages": [gemini("5", "gemini", "[trimmed]"), gemini("10", "user", "Count them.")]}},
        gemini("11", "gemini", "Fourteen."),
    ]
    assert store.take_lines([*GEMINI, *later]).failed == 0
    assert store.said == [*SAID, ("assistant", recap), SAID[0], SAID[3]]
    assert [ids for _, ids in store.sessions.abandoned] == [["6"]]


def opencode(own, role, *parts, **info):
    return {"info": {"id": own, "role": role, "time": {"created": 1741078805000}, **info}, "parts": list(parts)}


START, FINISH = {"type": "step-start"}, {"type": "step-finish"}
READ = {"type": "tool", "tool": "read", "callID": "c1", "state": {"input": ARGUMENTS, "output": "14"}}
OPENCODE = {
    "info": {"id": "ses_1", "title": "Seeds", "directory": "/srv/my-garden", "time": {"created": 1741078800000}},
    "messages": [
        opencode("m1", "user", {"type": "text", "text": "x", "synthetic": True}, {"type": "text", "text": SAID[0][1]}),
        opencode(
            "m2",
            "assistant",
            START,
            {"type": "reasoning", "text": "hm"},
            {"type": "text", "text": "Counting."},
            READ,
            FINISH,
        ),
        opencode("m3", "assistant", START, {"type": "text", "text": "Fourteen."}, FINISH),
    ],
}


def test_opencode_waits_for_a_reply_to_be_finished(store):
    unfinished = opencode("m3", "assistant", START, {"type": "text", "text": "Four"})
    store.take({**OPENCODE, "messages": [*OPENCODE["messages"][:2], unfinished]})
    report = store.take(OPENCODE)
    assert (store.said, store.titles, report.added, report.failed) == (SAID, {"opencode-ses_1": "Seeds"}, 1, 0)
    assert set(store.times) == {"2025-03-04T09:00:05+00:00"}


def test_opencode_undone_turns_and_subagents(store):
    store.take({**OPENCODE, "info": {"id": "ses_2", "parentID": "ses_1", "revert": {"messageID": "m2"}}})
    assert (store.said, store.messages[0].machine_written) == (SAID[:1], True)
    assert store.sessions.abandoned == [("opencode-ses_2", ["m2", "m3"])]


def test_opencodes_database_is_read_while_it_is_open(store, tmp_path):
    with closing(sqlite3.connect(tmp_path / "open#code.db", isolation_level=None)) as db:
        db.executescript(
            """
            PRAGMA journal_mode = WAL;
            CREATE TABLE session (id, title, directory, parent_id, revert, time_created);
            CREATE TABLE message (id, session_id, time_created, data);
            CREATE TABLE part (id, message_id, data);
            INSERT INTO session VALUES ('ses_1', 'Seeds', '/srv/my-garden', NULL, NULL, 1741078800000);
            INSERT INTO message VALUES ('m0', 'ses_1', 0, 'damaged');
            """
        )
        for message in reversed(OPENCODE["messages"]):
            own = message["info"]["id"]
            db.execute("INSERT INTO message VALUES (?, 'ses_1', 1, ?)", (own, json.dumps(message["info"])))
            parts = [(number, own, json.dumps(part)) for number, part in enumerate(message["parts"])]
            db.executemany("INSERT INTO part VALUES (?, ?, ?)", parts)
        (failure,) = import_files(store, "u", tmp_path / "open#code.db").failures
    assert (store.said, store.take(OPENCODE).added) == (SAID, 0)
    assert "m0 is damaged" in failure.reason


def test_other_databases_and_uploaded_ones_are_refused(store, tmp_path):
    path = tmp_path / "state.vscdb"
    with closing(sqlite3.connect(path)) as db:
        db.execute("CREATE TABLE other (a)")
    assert "not OpenCode's" in import_files(store, "u", path).failures[0].reason
    assert "where it lies on disk" in store.take(path.read_bytes(), str(path)).failures[0].reason
    path.write_bytes(path.read_bytes()[:20])
    assert "the database cannot be read" in import_files(store, "u", path).failures[0].reason


CLAUDE_CODE = {"sessionId": "s", "uuid": "u", "type": "user", "cwd": "/srv/my-garden", "message": {"content": "hi"}}
CODEX = [
    {"type": "session_meta", "payload": {"id": "x", "cwd": "/srv/my-garden"}},
    {"type": "response_item", "payload": {"type": "message", "role": "user", "content": "hi"}},
]


@pytest.mark.parametrize(
    ("lines", "name"),
    [
        ([CLAUDE_CODE, {**CLAUDE_CODE, "uuid": "v", "cwd": "/srv/my-garden/beds"}], "a.jsonl"),
        (CODEX, "a.jsonl"),
        (GEMINI, "a.jsonl"),
        ([OPENCODE], "a.json"),
        (CURSOR, f"projects/srv-my-garden/agent-transcripts/{UUID}/{UUID}.jsonl"),
        ([cursor("user", "<user_info>\nWorkspace Path: /srv/my-garden\n</user_info>"), CURSOR[1]], "a.jsonl"),
    ],
    ids=["claude code", "codex", "gemini cli", "opencode", "cursor", "cursor's note"],
)
def test_the_working_directory_is_the_project(store, lines, name):
    store.take_lines(lines, name=name)
    store.take_lines(lines, name=name, session_id="all")
    assert list(store.projects.values()) == ["/srv/my-garden", None]


def test_a_project_that_only_the_folder_names(store, tmp_path):
    store.take_lines(CURSOR[:2], name="projects/srv-my-garden/agent-transcripts/a.jsonl")
    (path := tmp_path / "chats" / "a.json").parent.mkdir()
    path.write_text(json.dumps({**HEADER, "messages": [GEMINI[2]]}))
    (tmp_path / ".project_root").write_text("/srv/my-garden")
    import_files(store, "u", path)
    store.take(path.read_text().replace("g1", "uploaded"), str(path))
    assert list(store.projects.values()) == ["srv-my-garden", "/srv/my-garden", None]


@pytest.mark.parametrize("lines", [CURSOR, GEMINI, [OPENCODE], [CLAUDE_CODE], CODEX])
def test_secrets_and_private_text_are_not_stored(store, lines):
    said = "<private>I am ill.</private> Count them. DB_PASS=opensesame"
    lines = json.loads(json.dumps(lines).replace('"hi"', '"Count them."').replace("Count them.", said))
    assert store.take_lines(lines).failed == 0
    assert store.said[0] == ("user", "Count them. DB_PASS=[secret]")


@pytest.mark.parametrize(
    ("said", "kept"),
    [
        ("a<private>b<private>c</private>d</private>e<PRIVATE>\nf</PRIVATE>", ["ae"]),
        ("a</private> <private>never closed", ["a</private>"]),
        ("<private>all of it</private>", []),
    ],
)
def test_private_tags(store, said, kept):
    store.take_lines([CLAUDE_CODE | {"message": {"content": said}}])
    assert [text for _, text in store.said] == kept


@pytest.mark.parametrize("lines", [[CLAUDE_CODE], CODEX])
def test_a_transcript_that_was_stored_unmasked_is_not_stored_again(store, lines):
    lines = json.loads(json.dumps(lines).replace('"hi"', '"DB_PASS=opensesame"'))
    store.take_lines(lines, mask_secrets=False)
    report = store.take_lines(lines)
    assert (report.added, report.failed, store.said) == (0, 0, [("user", "DB_PASS=opensesame")])


def test_the_key_of_a_lesser_known_provider_is_masked_too(store):
    key = "zpka_" + "k3j5h8g2f6d9s1a4q7w0e5r8t2y6u9i1_5fa3c91e"
    store.take_lines([CLAUDE_CODE | {"message": {"content": f"用这个{key}登录"}}])
    assert store.said == [("user", "用这个[secret]登录")]
