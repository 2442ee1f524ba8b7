"""A digest holds what was asked and what came of it, the values that stand at the end, and what is left open."""

import json

import pytest

from tests.fakes import FakeLlm
from tests.making import assistant, calls, chatter, result, settle, user


def summary(lt, messages):
    lt.add("ana", "s", messages, background=True)
    settle(lt)
    return next(each for each in lt.summaries.of_session("ana", "s") if each.scope == "session")


def test_no_tool_call_result_or_pasted_output_is_quoted(lt):
    log = "12:00:01 start zorp\nCloning the zorp sources now\nfatal: zorp is gone"
    messages = [
        user(f"<opened_file>The user opened zorp.</opened_file>\nThe goal is to mend the build.\n\n{log}"),
        calls("a", arguments="Please patch the zorp file\nand the other zorp file", text="The lock file is stale."),
        result("a", "The zorp build is mended."),
        user('{"build": "zorp", "ok": true}'),
        assistant('It answered {"status": "zorp"} again. We decided to pin the compiler.'),
    ]
    assert (
        summary(lt, messages).text
        == "- user: The goal is to mend the build. → assistant: We decided to pin the compiler."
    )


def tool(name, output="ok", **given):
    call = {"id": f"{name}-{given}", "type": "function", "function": {"name": name, "arguments": json.dumps(given)}}
    return [{"role": "assistant", "tool_calls": [call]}, result(call["id"], output)]


def test_a_coding_session_gives_its_request_outcome_files_and_open_work(lt):
    todos = [{"content": "Port the orders", "status": "completed"}, {"content": "Port the invoices"}]
    closing = "Perfect! Here's a summary:\n\n## Summary\n\n- **Orders** are ported\n- 12 tests pass\n\nShall I go on?"
    messages = [
        user("Hi!"),
        assistant("Hello! How can I help?"),
        user("Move billing to PostgreSQL"),
        assistant("That takes two steps. Start now?"),
        user("yes"),
        *tool("Edit", file_path="/shop/orders.py"),
        *tool("Write", "<tool_use_error>Denied</tool_use_error>", file_path="/shop/refused.py"),
        *tool("Read", file_path="/shop/read.py"),
        *tool("TodoWrite", todos=todos),
        assistant(closing),
    ]
    lt.sessions.create("ana", "s", project="/shop")
    assert summary(lt, messages).text.split("\n") == [
        "- user: Move billing to PostgreSQL → assistant: Orders are ported; 12 tests pass",
        "Changed: orders.py",
        "Left open: Port the invoices; Shall I go on?",
    ]
    assert lt.sessions.get("ana", "s").title == "Move billing to PostgreSQL"
    assert lt.sessions.export("ana", "s").session.title is None
    lt.add("ana", "s", [user("go on"), *tool("Edit", file_path="/shop/invoices.py")])
    digest = lt.summaries.digest("ana", "s")
    assert (digest.files, digest.done) == (["/shop/orders.py", "/shop/invoices.py"], ["Port the orders"])
    assert digest.interrupted and digest.question is None


@pytest.mark.parametrize(
    ("asked", "reply", "expected"),
    [
        (
            "Hello! How long do I boil an egg?",
            "Certainly! Great question.\n\n### Timing\nBoil it for seven minutes. Let me know if you need more!",
            "- user: How long do I boil an egg? → assistant: Boil it for seven minutes.",
        ),
        (
            "你好，鸡蛋要煮多久？",
            "当然可以！以下是建议：\n\n**时间**\n1. 水开后煮七分钟。\n希望这对你有帮助！还有什么可以帮你的吗？",
            "- user: 鸡蛋要煮多久？ → assistant: 水开后煮七分钟。",
        ),
    ],
)
def test_an_ordinary_chat_has_no_courtesies_or_headings(lt, asked, reply, expected):
    assert summary(lt, [user(asked), assistant(reply), user("thanks"), assistant("You're welcome!")]).text == expected


@pytest.mark.parametrize(
    ("first", "reply", "then", "old", "new"),
    [
        ("The database is on port 5432.", "Noted: 5432.", "The database is on port 5433.", "5432", "5433"),
        ("The launch is on Tuesday.", "Tuesday it is.", "The launch moved to Friday.", "Tuesday", "Friday"),
        ("Our budget is $4,000.", "I will keep to $4,000.", "The budget was raised to $6,500.", "4,000", "6,500"),
        ("We store orders in MongoDB.", "Good.", "We use Postgres instead of MongoDB.", "store", "Postgres"),
        ("会议定在周三下午。", "好的，周三见。", "会议改到周五了。", "周三", "周五"),
        ("预算是五千元。", "好的。", "预算调整为八千元。", "五千", "八千"),
        ("年会地点定在北京。", "好的。", "年会地点改到上海。", "北京", "上海"),
    ],
)
def test_a_value_that_was_changed_is_not_stated(lt, first, reply, then, old, new):
    text = summary(lt, [user(first), assistant(reply), user(then)]).text
    assert new in text and old not in text


def test_a_change_that_names_no_subject_is_quoted_after_the_statement(lt):
    text = summary(lt, [user("The launch is on Tuesday."), user("Actually, make it Friday.")]).text
    assert text.index("Tuesday") < text.index("Friday")


def test_a_change_in_a_later_stretch_reaches_the_sessions_summary(lt):
    first, then = user("We agreed that the deadline is 3 March."), user("The deadline moved to 17 April.")
    text = summary(lt, [first, *chatter(90), then]).text
    assert "17 April" in text and "March" not in text


def test_values_that_still_hold_stay(lt):
    said = ["The budget is 4000 and the team has 6 people.", "The cache is on port 6379.", "The API is on port 8080."]
    text = summary(lt, [*map(user, said), user("The budget was cut to 3000.")]).text
    assert all(value in text for value in ("6 people", "6379", "8080", "3000"))


def test_an_llms_summary_that_quotes_json_is_refused(open_lt):
    with FakeLlm(lambda _: 'The build of the ledger gave {"status": "green"}.') as fake:
        lt = open_lt(llm_base_url=fake.url, llm_model="fake", llm_tasks={"summaries"})
        made = summary(lt, [user("Build the ledger."), calls("a"), result("a", '{"status": "green"}')])
    assert made.method == "digest" and "status" not in made.text
