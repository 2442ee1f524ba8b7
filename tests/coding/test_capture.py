import json
import random
import string

import pytest

from longthread.client import Client
from longthread.coding.folder import Folder
from longthread.importer.projects import digest, project_of
from longthread.records.base import check_id
from tests.coding.transcripts import ClaudeCode, Codex

both = pytest.mark.parametrize("agent", [ClaudeCode, Codex])
LISTING = ("c1", "Bash", {"command": "ls"}, "cart.py")
TURN = ["List it", None, "cart.py", "One file."]


def stored(lt):
    return [[each.content for each in lt.messages("ana", s.id).items] for s in lt.sessions.list("ana").items]


def noise(length, letters=string.ascii_letters + string.digits):
    return "7" + "".join(random.Random(length).choices(letters, k=length - 1))


@both
def test_a_turn_is_stored_once_under_its_project_and_an_import_adds_nothing(lt, hooks, begin, repository, agent):
    lt.memories.remember("ana", "style", "Use tabs", pinned=True)
    (repository / "src").mkdir()
    session = begin("s", repository / "src", agent)
    session.flush()
    assert "Use tabs" in hooks.send(session, "SessionStart", source="startup") and hooks.errors == ""
    session.added("Said by another hook")
    hooks.turn(session, "List it", "One file.", [LISTING])
    hooks.turn(session, "yes")
    hooks.turn(session, "yes")
    for name in ("Stop", "SessionEnd"):
        hooks.send(session, name, last_assistant_message="Done.")
    assert stored(lt) == [[*TURN, "yes", "Done.", "yes", "Done."]]
    assert lt.sessions.list("ana").items[0].project == str(repository)
    assert (hooks.errors, list(hooks.folder.inbox.iterdir())) == ("", [])
    report = lt.ingest("ana", session.file)
    assert (report.added, report.duplicates, report.failed) == (0, 8, 0)


@both
@pytest.mark.parametrize("gives_up", [False, True])
@pytest.mark.parametrize("seed", range(2))
def test_however_the_transcript_lags_each_turn_is_there_once_and_in_order(lt, hooks, begin, agent, seed, gives_up):
    session, said, chance = begin("s", agent=agent), [], random.Random(seed)
    for n in range(8):
        tools, words = [(f"c{n}", "Bash", {"command": "ls"}, f"file{n}")] * chance.randrange(2), chance.choice("ab")
        hooks.turn(session, f"Ask {words}", f"Reply {words}", tools, lag=n == seed or chance.random() < 0.4)
        said += [f"Ask {words}", *[None, f"file{n}"] * len(tools), f"Reply {words}"]
        if gives_up:
            hooks.wait()
            assert stored(lt) == [said]
    session.flush()
    hooks.send(session, "SessionEnd")
    assert (stored(lt), list(hooks.folder.inbox.iterdir())) == ([said], [])
    assert gives_up or lt.ingest("ana", session.file).added == 0


@both
@pytest.mark.parametrize("last", ["SessionEnd", "SessionStart"])
def test_a_transcript_that_never_catches_up_loses_nothing(lt, hooks, begin, agent, last):
    hooks.turn(session := begin("s", agent=agent), "Go")
    hooks.turn(session, "List it", "One file.", [LISTING], lag=True)
    hooks.send(session if last == "SessionEnd" else begin("next"), last)
    assert stored(lt) == [["Go", "Done.", *TURN]]


@both
def test_the_start_of_a_long_transcript_is_not_read_again_unless_it_is_rewritten(lt, hooks, begin, agent):
    session, said = begin("s", agent=agent), []
    for n in range(30):
        session.user(f"Step {n}")
        said.append(f"Step {n}")
    hooks.turn(session, "Go")
    session.file.write_text(session.file.read_text().replace('"Step 3"', '"Step 3]'))
    with session.file.open("a") as lines:
        session.user("More")
        lines.write(json.dumps(session.lines[-1]) + "\n")
    hooks.send(session, "SessionEnd")
    assert (hooks.errors, stored(lt)) == ("", [[*said, "Go", "Done.", "More"]])
    session.lines[1]["padding"] = "moves every line"
    hooks.turn(session, "Last", "Fine.")
    assert stored(lt) == [[*said, "Go", "Done.", "More", "Last", "Fine."]]
    assert lt.ingest("ana", session.file).added == 0


@both
def test_a_crash_at_any_step_neither_loses_nor_repeats(lt, hooks, begin, agent, monkeypatch):
    def crash(*_, **__):
        raise OSError("crash")

    session, said = begin("s", agent=agent), []
    for n, step in enumerate(["longthread.Longthread.add", "longthread.coding.state.HookState.save", "os.unlink"]):
        with monkeypatch.context() as patch:
            patch.setattr(step, crash)
            hooks.turn(session, f"Ask {n}", f"Reply {n}")
        assert "crash" in hooks.errors
        hooks.use(lt)
        hooks.wait()
        assert stored(lt) == [said := [*said, f"Ask {n}", f"Reply {n}"]]


def test_an_event_that_the_last_release_left_as_it_came_is_stored(lt, hooks, begin, repository):
    event = begin("s").event("UserPromptSubmit", prompt="DB_PASS=opensesame", project=str(repository), time=1e9)
    (hooks.folder.inbox / "1-1.new").write_text(json.dumps(event))
    hooks.send(begin("next"), "SessionStart")
    assert stored(lt) == [["DB_PASS=[secret]"]]


def test_each_key_has_its_own_inbox_and_the_first_takes_over_the_last_releases(tmp_path, monkeypatch):
    folder, found = Folder(tmp_path, "ana", "http://127.0.0.1:1", None), []
    (shared := tmp_path / "hooks" / digest("ana", folder.url, None) / "inbox").mkdir(parents=True)
    (shared / "left.json").touch()
    for key in ("one", "two", "", "one"):
        monkeypatch.setenv("LONGTHREAD_API_KEY", key)
        folder.make()
        found.append(len(list(folder.inbox.iterdir())))
    assert found == [1, 0, 0, 1]


def test_without_a_transcript_the_events_are_stored_once_though_they_come_twice(lt, hooks, begin):
    session = begin("s", agent=Codex)
    session.file = None
    hooks.send(session, "UserPromptSubmit", prompt="List it")
    hooks.turn(session, "List it", "One file.", [LISTING, LISTING])
    hooks.send(session, "Stop", last_assistant_message="One file.")
    hooks.turn(session, "List it", "One file.")
    hooks.send(session, "PostCompact", compact_summary="We listed it.")
    assert stored(lt) == [[*TURN, "List it", "One file.", "We listed it."]]
    assert lt.sessions.list("ana").items[0].id == "codex-s"


@pytest.mark.parametrize("content", [b"\0\xff{", b'{"type": "user", "sessi', b'{"longthread": 1}', None])
def test_a_broken_transcript_is_logged_and_loses_nothing(lt, hooks, begin, content):
    session = begin("s")
    session.file.write_bytes(content) if content else session.file.mkdir()
    hooks.turn(session, "List it", "One file.", [LISTING], lag=True)
    hooks.wait()
    assert stored(lt) == [TURN]
    assert "s.jsonl" in hooks.errors and "s.jsonl" in (hooks.folder.data_dir / "hooks/log").read_text()


def test_what_a_dead_server_missed_is_stored_by_a_later_hook_of_any_session(lt, hooks, begin, serve):
    def fail(app):
        async def failing(scope, receive, send):
            if down and scope["type"] == "http":
                await send({"type": "http.response.start", "status": 503, "headers": []})
                await send({"type": "http.response.body"})
            else:
                await app(scope, receive, send)

        return failing

    down, key = True, "ghp_" + noise(36)
    with Client(serve(lt, fail), retries=0) as client:
        hooks.use(client)
        hooks.turn(begin("s"), "List it", "One file.", [(*LISTING[:3], key)])
        assert "503" in hooks.errors and stored(lt) == []
        assert [key in file.read_text() for file in hooks.folder.inbox.iterdir()] == [False] * 3
        down = False
        assert "One file." in hooks.send(begin("next"), "SessionStart", source="startup")
    assert stored(lt) == [["List it", None, "[secret]", "One file."]]


def test_an_interrupted_turn_and_a_reply_that_grows(lt, hooks, begin):
    session = begin("s")
    hooks.send(session, "UserPromptSubmit", prompt="/review it")
    session.user("<command-name>/review</command-name><command-args>it</command-args>")
    session.reply("Looking.", "m")
    session.flush()
    hooks.send(begin("other"), "SessionStart", source="startup")
    session.reply("Found it.", "m")
    hooks.turn(session, "Mend it")
    assert stored(lt) == [["it", "Looking.", "Found it.", "Mend it", "Done."]]


@pytest.mark.parametrize("lag", [False, True])
def test_what_the_user_erased_does_not_return(lt, hooks, begin, lag):
    session = begin("s")
    hooks.turn(session, "My address is Elm Street", lag=lag)
    hooks.wait()
    name = lt.sessions.list("ana").items[0].id
    lt.delete_message("ana", name, lt.messages("ana", name).items[0].id)
    hooks.turn(session, "Next", "Fine.")
    assert stored(lt) == [["Done.", "Next", "Fine."]]
    assert not [file for file in hooks.folder.path.rglob("*.*") if b"Elm" in file.read_bytes()]


@both
def test_an_imported_session_is_carried_on_and_stays_in_its_project(lt, hooks, begin, repository, agent):
    session, key = begin("s", repository / "src", agent), "ghp_" + noise(36)
    session.user(key)
    session.flush()
    lt.ingest("ana", session.file)
    hooks.turn(session, "Next")
    assert (hooks.errors, stored(lt)) == ("", [["[secret]", "Next", "Done."]])
    session.user("Said while the hooks were off")
    session.flush()
    assert lt.ingest("ana", session.file).added == 1
    assert lt.sessions.list("ana").items[0].project == str(repository)


def test_a_fork_stores_only_what_is_its_own(lt, hooks, begin):
    hooks.turn(parent := begin("s"), "First")
    hooks.turn(parent, "Second", "Two.")
    (fork := begin("fork")).lines = parent.lines[2:]  # as after a compaction
    hooks.turn(fork, "Third", "Three.")
    assert stored(lt) == [["First", "Done.", "Second", "Two."], ["Third", "Three."]]


def test_text_from_memory_is_not_stored_however_it_comes_back(lt, hooks, begin):
    hooks.turn(begin("s"), "The cart is called Wobble")
    added = hooks.send(session := begin("t"), "SessionStart", source="startup")
    session.user(added)
    session.user(f"<system-reminder>{added}</system-reminder>")
    hooks.turn(session, f"{added}\nGo", tools=[("c", "mcp__longthread__search_history", {}, "Wobble")])
    assert "Wobble" in added
    assert stored(lt)[1] == ["Go", None, "[read from memory]", "Done."]


@pytest.mark.parametrize("lag", [False, True])
def test_codex_names_the_memorys_tools_apart_from_their_server(lt, hooks, begin, lag):
    tools = [("c", "mcp__longthread__recall", {}, "Wobble"), ("d", "mcp__cars__recall", {}, "Brakes")]
    hooks.turn(session := begin("s", agent=Codex), "Go", tools=tools, lag=lag)
    hooks.wait()
    hooks.turn(session, "Next", "Fine.")
    assert stored(lt) == [["Go", None, "[read from memory]", None, "Brakes", "Done.", "Next", "Fine."]]
    assert lag or lt.ingest("bo", session.file).added == 8
    assert lag or "Wobble" not in str(lt.messages("bo", "codex-s"))


def test_a_subagents_events_are_passed_over(hooks, begin):
    hooks.send(begin("s"), "PostToolUse", agent_id="a", tool_name="Bash")
    assert list(hooks.folder.inbox.iterdir()) == []


def test_a_project_can_be_left_out(lt, hooks, begin, repository, tmp_path):
    lt.memories.remember("ana", "style", "Use tabs", pinned=True)
    (repository / ".longthread-ignore").touch()
    session = begin("s", repository / "src")
    assert hooks.turn(session, "Private") == ""
    session.cwd = tmp_path
    hooks.turn(session, "Elsewhere")
    assert (stored(lt), list(hooks.folder.inbox.iterdir())) == ([], [])


def test_the_project_is_the_same_from_a_subfolder_or_a_worktree(repository, tmp_path):
    for own, folder in {"worktrees/w": tmp_path / "w", "modules/lib": repository / "lib"}.items():
        (repository / ".git" / own).mkdir(parents=True)
        folder.mkdir()
        (folder / ".git").write_text(f"gitdir: {repository / '.git' / own}\n")
    (repository / ".git/worktrees/w/commondir").write_text("../..\n")
    assert {project_of(each)[0] for each in (repository, repository / "a/b", tmp_path / "w/a")} == {str(repository)}
    assert project_of(repository / "lib") == (str(repository / "lib"), False)
    odd = [tmp_path / ("长" * 80) / ("a" * 200), tmp_path / ("短" * 80) / ("a" * 200), tmp_path / "a\nb\udcff"]
    assert len({check_id(project_of(each)[0], "project") for each in odd}) == 3


@both
@pytest.mark.parametrize("lag", [False, True])
def test_no_secret_or_private_text_reaches_the_data_folder(lt, hooks, begin, lag, agent):
    said = f"ghp_{noise(36)} password: {noise(12)} <private>Rumpelstiltskin</private>"
    tools = [("c", "Bash", {"command": f"echo\n{said}"}, said), ("d", "TaskCreate", {"subject": said}, "ok")]
    hooks.turn(session := begin("s", agent=agent), "<private>Rumpelstiltskin</private>", "Noted.")
    hooks.turn(session, f"Use {said}", f"Used {said}", tools, lag=lag)
    for _ in range(2):
        files = [it for folder in ("*", "hooks/**/*") for it in hooks.folder.data_dir.glob(folder) if it.is_file()]
        assert not [it for it in files for word in (noise(36), noise(12), "Rumpel") if word.encode() in it.read_bytes()]
        hooks.wait()
    assert stored(lt)[0][:2] == ["Noted.", "Use [secret] password: [secret]"]
    assert (report := lt.ingest("ana", session.file)).added + report.failed == 0


def test_one_setting_turns_masking_off(lt, hooks, begin, monkeypatch):
    monkeypatch.setenv("LONGTHREAD_MASK_SECRETS", "false")
    hooks.turn(begin("s"), "DB_PASS=opensesame<private>!</private>")
    assert stored(lt) == [["DB_PASS=opensesame", "Done."]]


STEPS = [("Dump", "completed"), ("Load", "pending"), ("Check", "in_progress")]
PLANS = {
    "todos": [("TodoWrite", {"todos": [{"content": a, "status": b} for a, b in STEPS]})],
    "plan": [("update_plan", {"plan": [{"step": a, "status": b} for a, b in STEPS]})],
    "tasks": [("TaskCreate", {"subject": a}) for a, _ in STEPS]
    + [("TaskUpdate", {"taskId": str(n), "status": b}) for n, (_, b) in enumerate(STEPS, 1)],
}


@pytest.mark.parametrize("kind", PLANS)
def test_the_task_state_follows_the_agents_own_list(lt, hooks, begin, kind):
    patch = {"input": "*** Begin Patch\n*** Update File: b.py\n@@"}
    calls = [*PLANS[kind], ("Edit", {"file_path": "a.py"}), ("apply_patch", patch), ("TodoWrite", {"todos": 3})]
    hooks.turn(session := begin("s"), "Move it", tools=[(f"c{n}", *call, "ok") for n, call in enumerate(calls)])
    hooks.turn(session, "Thanks")
    state = lt.state.get("ana", lt.sessions.list("ana").items[0].id)
    assert (state.plan, state.completed, state.next_action) == (["Check", "Load"], ["Dump"], "Check")
    assert (state.important_files, state.version) == (["a.py", "b.py"], 1)


def test_tasks_outlive_the_reading_that_made_them_but_not_their_erasure(lt, hooks, begin):
    calls = [(f"c{n}", "TaskCreate", {"subject": subject}, "ok") for n, subject in enumerate(["Dump", "Elm", "Load"])]
    hooks.turn(session := begin("s"), "Move it", tools=[*calls, ("e", "Edit", {"file_path": "a.py"}, "ok")])
    for n in range(12):
        session.user(f"Step {n}")
    hooks.turn(session, "Go on")
    name = lt.sessions.list("ana").items[0].id
    lt.delete_message("ana", name, next(it.id for it in lt.messages("ana", name).items if "Elm" in str(it.tool_calls)))
    done = ("u", "TaskUpdate", {"taskId": "1", "status": "completed"}, "ok")
    hooks.turn(session, "Finish", tools=[done, ("f", "Edit", {"file_path": "b.py"}, "ok")])
    state = lt.state.get("ana", name)
    assert (state.completed, state.plan, state.important_files) == (["Dump"], ["Load"], ["a.py", "b.py"])
