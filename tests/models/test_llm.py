"""The LLM path, against a fake endpoint on loopback."""

import json
import socket
import threading
import time
from contextlib import ExitStack
from email.utils import formatdate

import pytest

from longthread import Settings
from longthread.models.llm import Llm
from tests.fakes import FakeLlm
from tests.making import assistant, calls, day, framed, result, settle, user

TASKS = {"Summarise": "summaries", "You keep": "facts", "Fill in": "profile", "You write": "rewrite"}
SAID = [
    user("I live in Lisbon. I like tea.", created_at=day(3, 2)),
    assistant("Lisbon has good tea houses near the river."),
]


def task_of(request):
    return next(task for start, task in TASKS.items() if request["messages"][0]["content"].startswith(start))


def fact(quote, text, **more):
    return json.dumps({"memories": [{"message": 1, "quote": quote, "kind": "fact", "text": text, **more}]})


def able(request):
    return {
        "summaries": "<think>Hm.</think>The user lives in Lisbon and likes tea.",
        "facts": "Here it is:\n```json\n" + fact("I live in Lisbon", "The user lives in Lisbon.") + "\n```",
        "profile": '{"location": "Lisbon", "invented": 1}',
        "rewrite": '{"queries": ["tea houses"]}',
    }[task_of(request)]


@pytest.fixture
def with_llm(open_lt):
    with ExitStack() as running:

        def open_one(reply, **options):
            fake = running.enter_context(FakeLlm(reply))
            return open_lt(**{"llm_base_url": fake.url, "llm_model": "fake", **options}), fake

        yield open_one


def remembered(lt, name="ana"):
    return [(each.origin, each.value) for each in lt.memories.list(name).items]


def test_all_four_tasks_use_a_model_that_answers(with_llm):
    lt, _ = with_llm(able)
    lt.add("ana", "s", SAID, background=True)
    assert settle(lt).notices == []
    summary, profile = lt.summaries.of_user("ana"), lt.memories.profile("ana")
    assert (summary.method, summary.text) == ("llm", "The user lives in Lisbon and likes tea.")
    assert remembered(lt) == [("llm", "The user lives in Lisbon."), ("quoted", "I like tea.")]
    assert (profile.method, profile.profile["location"], profile.profile["preferences"]) == ("llm", "Lisbon", [])
    assert "invented" not in profile.profile
    assert lt.context("ana", "Any cafés?", trace=True).trace.rewrite.queries == ["Any cafés?", "tea houses"]


FAILURES = {
    "no listener": None,
    "timeout": None,
    "500": 500,
    "429": 429,
    "401": 401,
    "not JSON": b"<html>",
    "no choices": b'{"choices": []}',
    "null content": b'{"choices": [{"message": {"content": null}}]}',
    "endless": b" " * 5_000_000,
    "empty": "",
    "off topic": "As a model, I cannot help with astrology, sorry.",
    "in circles": "Lisbon tea river " * 40,
    "a copy": "2025-03-02 user: I live in Lisbon. I like tea.",
    "wrong shape": '{"memories": 1, "queries": [2], "name": 3}',
    "invented": json.dumps(json.loads(fact("I own a yacht", "Owns a yacht")) | {"name": "Jo Doe"}),
    "too deep": '{"a":' * 5000,
}


@pytest.mark.parametrize("failure", FAILURES)
def test_on_any_failure_the_built_in_path_answers_and_says_so(with_llm, failure):
    released = threading.Event()
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        options = {
            "no listener": {"llm_base_url": f"http://127.0.0.1:{unlistening.getsockname()[1]}"},
            "timeout": {"llm_timeout_seconds": 0.05},
        }
        reply = (lambda _: released.wait()) if failure == "timeout" else lambda _: FAILURES[failure]
        lt, fake = with_llm(reply, **options.get(failure, {}))
        lt.add("ana", "s", SAID, background=True)
        settle(lt)
        context = lt.context("ana", "Where do I live?")
    released.set()
    assert "I live in Lisbon." in framed(context, "recalled_history") and "built-in" in context.notices[0]
    assert remembered(lt) == [("quoted", "I live in Lisbon."), ("quoted", "I like tea.")]
    assert lt.summaries.of_user("ana").method == "digest"
    assert (profile := lt.memories.profile("ana")).method == "built-in" and profile.profile["location"] == "Lisbon"
    assert [notice.split(".")[0] for notice in lt.status("ana").notices] == [
        f"The built-in path answered for {task}" for task in sorted(TASKS.values())
    ]
    assert len(fake.requests) <= 4


def test_another_process_sees_the_fallback_until_the_model_answers_again(with_llm, open_lt):
    lt, fake = with_llm(lambda _: "", llm_tasks={"facts"})
    lt.add("ana", "s", SAID)
    settle(lt)
    reader = open_lt(worker=False)
    assert "built-in path answered for facts" in reader.status("ana").notices[0]
    fake.reply = able
    lt.add("ana", "t", [user("I live in Lisbon still.")])
    assert settle(lt).notices == reader.status("ana").notices == []
    assert {task_of(each) for each in fake.requests} == {"facts"}


def attempt(llm, **options):
    return llm.attempt("rewrite", "system", "user", str, max_tokens=5, **options)


def test_a_passing_failure_is_retried():
    answers = iter([503, "fine"])
    with FakeLlm(lambda _: next(answers)) as fake:
        assert attempt(Llm(Settings(llm_base_url=fake.url, llm_model="fake"))) == "fine"


@pytest.mark.parametrize(
    ("asked", "least", "most"), [("7", 7, 7), ("1.5", 1.5, 1.5), ("a date", 10, 20), ("soon", 0, 1), ("-3", 0, 1)]
)
def test_a_retry_comes_when_the_endpoint_asks_for_it(monkeypatch, asked, least, most):
    answers, pauses = iter([429, "fine"]), []
    monkeypatch.setattr(time, "sleep", pauses.append)
    with FakeLlm(lambda _: next(answers)) as fake:
        fake.headers["Retry-After"] = formatdate(time.time() + 20, usegmt=True) if asked == "a date" else asked
        assert attempt(Llm(Settings(llm_base_url=fake.url, llm_model="fake"))) == "fine"
    assert least <= max(pauses) <= most


def test_a_long_retry_after_holds_up_no_job_and_is_still_honoured(monkeypatch):
    with FakeLlm(lambda _: 429) as fake:
        fake.headers["Retry-After"] = "600"
        llm, clock = Llm(Settings(llm_base_url=fake.url, llm_model="fake")), time.monotonic
        assert attempt(llm) is None
        fake.reply = lambda _: "fine"
        monkeypatch.setattr(time, "monotonic", lambda: clock() + 500)
        assert (attempt(llm), len(fake.requests)) == (None, 1)
        monkeypatch.setattr(time, "monotonic", lambda: clock() + 601)
        assert attempt(llm) == "fine"


def test_waiting_requests_do_not_each_wait_for_a_model_that_is_down():
    with FakeLlm(lambda _: 503) as fake:
        llm = Llm(Settings(llm_base_url=fake.url, llm_model="fake"))
        assert [attempt(llm, hurry=True) for _ in range(3)] == [None] * 3 and len(fake.requests) == 1
        fake.reply = lambda _: "fine"
        assert attempt(llm) == "fine"


def test_the_llm_supersedes_a_fact_in_either_order_of_import(with_llm):
    def judge(request):
        known, _, said = request["messages"][1]["content"].partition("Messages:\n1. ")
        keys = [line.partition(":")[0] for line in known.splitlines() if "live in" in line]
        return fact(said, said, replaces=keys[0] if keys else None)

    lt, _ = with_llm(judge, llm_tasks={"facts"})
    moves = [user("I live in Lisbon.", created_at=day(1, 1)), user("I live in Oslo.", created_at=day(6, 1))]
    for name, order in (("ana", moves), ("bo", moves[::-1])):
        for at, message in enumerate(order):
            lt.add(name, str(at), [message])
            settle(lt, name)
        assert remembered(lt, name) == [("llm", "I live in Oslo.")]
        assert [each.value for each in lt.memories.list(name, as_of=day(3, 1)).items] == ["I live in Lisbon."]


@pytest.mark.parametrize(
    ("said", "quote", "text"),
    [
        ("Do you think I live in Paris?", "I live in Paris", "Lives in Paris."),
        ("If I live in Paris, rent goes up.", "I live in Paris", "Lives in Paris."),
        ("如果我住在巴黎，房租会涨。", "我住在巴黎", "用户住在巴黎。"),
        ("The train to Paris was late.", "The train to Paris", "Owns a yacht."),
    ],
)
def test_the_llm_cannot_make_a_memory_of_what_was_not_asserted(with_llm, said, quote, text):
    lt, fake = with_llm(lambda _: fact(quote, text), llm_tasks={"facts"})
    lt.add("ana", "s", [user(said)])
    settle(lt)
    assert len(fake.requests) == 1 and remembered(lt) == []


def test_only_the_users_own_shared_words_are_sent_for_facts_and_the_profile(with_llm):
    lt, fake = with_llm(able, llm_tasks={"facts", "profile"})
    lt.memories.remember("ana", "secret", "Zorp", agent_id="coder")
    others = [{"role": "system", "content": "Zorp rules apply."}, calls("a"), result("a", "I live in Zorp.")]
    lt.add("ana", "s", [user("I live in Lisbon.\n```\nI live in Zorp.\n```"), *others])
    settle(lt)
    assert {task_of(each) for each in fake.requests} == {"facts", "profile"} and "Zorp" not in str(fake.requests)


def test_the_llms_profile_must_follow_the_callers_schema_and_forgets_with_its_memories(with_llm):
    lt, fake = with_llm(lambda _: '{"diet": "vegan food"}', llm_tasks={"profile"})
    lt.memories.remember("ana", "food", "vegan")
    lt.memories.set_profile_schema("ana", {"properties": {"diet": {"enum": ["vegan", "any"]}, "age": {}}})
    settle(lt)
    assert lt.memories.profile("ana").profile == {"diet": None, "age": None}
    fake.reply = lambda _: '{"diet": "vegan"}'
    lt.memories.remember("ana", "food", "strictly vegan")
    settle(lt)
    assert lt.memories.profile("ana").profile == {"diet": "vegan", "age": None}
    lt.memories.forget("ana", "food")
    assert "vegan" not in str(lt.memories.profile("ana").profile) + str(lt.context("ana", "My diet?").messages)
