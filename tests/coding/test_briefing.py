from contextlib import nullcontext

import pytest

from longthread.cli.main import main
from longthread.language.frames import without_frames
from longthread.language.tokens import token_counter
from tests.making import assistant, user

pytestmark = pytest.mark.model
PORT = "The staging database listens on port 6543, because pgbouncer sits in front of it."
QUESTION = "Which port does the staging database use?"


@pytest.fixture
def embedder(real_embedder):
    return real_embedder


def test_a_new_session_starts_where_its_projects_last_one_ended(lt, hooks, begin, tmp_path):
    first = begin("first")
    assert hooks.send(first, "SessionStart", source="startup") == ""
    hooks.turn(first, "Always use poetry to install packages.")
    todos = ("c", "TodoWrite", {"todos": [{"content": "Port the invoices", "status": "pending"}]}, "ok")
    hooks.turn(first, "Move billing to PostgreSQL", "The orders table is ported.", [todos])
    hooks.turn(begin("blog", tmp_path / "blog"), "Paint the header teal")
    lt.add("ana", "chat", [user("Book the ferry to Skye")])
    lt.wait("ana")

    added = hooks.send(begin("second"), "SessionStart", source="startup")
    assert "The orders table is ported." in added and "Left open: Port the invoices" in added
    assert "use poetry" in added.partition("<memories>")[2].partition("</memories>")[0]
    assert ("teal" in added, "Skye" in added, without_frames(added)) == (False, False, "")
    assert "search_exact" in added and "<task_state>" not in added
    assert hooks.send(begin("new", tmp_path / "new"), "SessionStart", source="startup") == ""
    assert hooks.send(begin("second"), "SessionStart", source="resume") == ""


def test_quick_sessions_do_not_displace_work_and_brief_shows_the_same(
    lt, hooks, begin, repository, monkeypatch, capsys
):
    edit = ("c", "Edit", {"file_path": str(repository / "db/orders.sql")}, "ok")
    hooks.turn(begin("work"), "Move billing to PostgreSQL", "The orders table is ported.", [edit])
    for number, prompt in enumerate([*(f"What does flag {n} of grep mean?" for n in range(7)), "git log", "Warmup"]):
        lt.add("ana", f"quick{number}", [user(prompt), assistant("That is so.")], project=str(repository))
    lt.state.update("ana", lt.sessions.list("ana").items[0].id, goal="Be off MySQL by June")
    added = hooks.send(begin("next"), "SessionStart", source="startup")
    assert "The orders table is ported.\nChanged: db/orders.sql" in added and "flag 6" in added and "June" in added
    assert "git log" not in added and "Warmup" not in added
    monkeypatch.chdir(repository)
    monkeypatch.setattr("longthread.cli.setup.open_target", lambda *_, **__: nullcontext(lt))
    assert main(["brief", "--user", "ana"]) == 0
    assert capsys.readouterr().out == f"{added}\n"


def test_the_rules_that_do_not_fit_are_counted(lt, hooks, begin):
    hooks.turn(begin("first"), "Move billing to PostgreSQL")
    for number in range(150):
        lt.memories.remember("ana", f"rule{number}", f"Never touch the table orders_{number}.", kind="instruction")
    added = hooks.send(begin("second"), "SessionStart", source="startup")
    shown = added.count("Never touch")
    assert shown > 70 and f"{150 - shown} more standing rules" in added and "Move billing" in added


def test_a_prompt_gets_what_bears_on_it_once_and_else_nothing(lt, hooks, begin, tmp_path):
    hooks.turn(first := begin("first"), PORT, "I changed the settings.")
    hooks.turn(first, "Thumbnails are kept in the bucket acme-thumbs-eu.")
    lt.wait("ana")
    assert hooks.send(first, "UserPromptSubmit", prompt=QUESTION) == ""
    assert hooks.turn(begin("blog", tmp_path / "blog"), QUESTION) == ""

    second = begin("second")
    for routine in ("run the tests", "What is a closure?", "提交代码", " "):
        assert hooks.turn(second, routine) == ""
    added = hooks.turn(second, QUESTION)
    assert f"user: {PORT}\nassistant: I changed the settings." in added and "acme" not in added
    assert hooks.turn(second, QUESTION) == ""


def test_a_correction_comes_with_what_it_corrects(lt, hooks, begin):
    hooks.turn(begin("first"), PORT)
    hooks.turn(begin("second"), "We removed pgbouncer, so staging listens on 5432 now.")
    lt.wait("ana")
    assert "5432" in hooks.turn(begin("third"), QUESTION)


def test_after_a_compaction_the_session_gets_back_its_own(lt, hooks, begin):
    lt.memories.remember("ana", "style", "Use tabs", pinned=True)
    session = begin("long")
    assert "Use tabs" in hooks.turn(session, "Move billing to PostgreSQL")
    hooks.turn(session, PORT)
    for step in range(8):
        hooks.turn(session, f"Port table {step}", f"Table {step} is ported.")
    hooks.turn(begin("other"), "Paint the header teal")
    lt.wait("ana")
    added = hooks.send(session, "SessionStart", source="compact")
    assert all(text in added for text in ("Use tabs", "Move billing", "Table 7 is ported."))
    assert "teal" not in added
    assert PORT in hooks.turn(session, QUESTION)


@pytest.mark.parametrize("words", ["internationalisation responsibilities ", "数据库连接池的配置。", "𠮷"])
def test_what_is_added_fits_both_agents_limits(lt, hooks, begin, words):
    for number in range(12):
        lt.memories.remember("ana", f"note{number}", words * (900 // len(words.encode())), pinned=True)
    prompted = hooks.turn(begin("first"), "pasted " * 100_000, words * 600)
    for added in (prompted, hooks.send(begin("second"), "SessionStart", source="startup")):
        assert 0 < len(added.encode()) <= 10_000 and token_counter("o200k_base").count(added) <= 2500


def test_a_statement_comes_with_the_later_words_that_changed_it(lt, hooks, begin):
    hooks.turn(begin("first"), "I live in Tartu.")
    hooks.turn(begin("second"), "I've moved to Ghent.")
    lt.wait("ana")
    assert [each.text for each in lt.search("ana", "Tartu").results[0].later] == ["I've moved to Ghent."]
    added = hooks.turn(begin("third"), "Did I tell you that I live in Tartu?")
    assert "Tartu" in added and "Ghent" in added
