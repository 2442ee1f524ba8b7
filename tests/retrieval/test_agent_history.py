"""Recall from an agent's sessions, which are mostly tool traffic."""

import json

import pytest

from tests.looking import drain
from tests.making import assistant, calls, framed, result, user

REASON = "We dropped the queue because the broker lost messages at every restart. Jobs now go through a table."
FIX = "The cause was a stale lock file that the nightly job left behind. I delete it at start, and all passes again."
ERROR = "OSError: spool_7 refused by relay.internal with status E4471"


def work(name, steps=6):
    """Calls and results that are full of the word "queue"."""
    for n in range(steps):
        code = "".join(f"{line}: queue.drop({name}_{n}_{line}, broker=None)\n" for line in range(20))
        yield calls(f"{name}{n}", arguments=json.dumps({"path": f"src/queue/{name}_{n}.py"}))
        yield result(f"{name}{n}", code)


@pytest.fixture
def lt(open_lt):
    lt = open_lt(worker=False)
    failure = [calls("run"), result("run", "".join(f"test_{n}.py::ok\n" for n in range(40)) + ERROR)]
    sessions = {
        "queue": [user("Simplify the job handling."), *work("a"), assistant(REASON)],
        "spool": [user("The build is red."), *failure, *work("b", 20), assistant(FIX)],
        "asked": [user("Why did we drop the queue?"), *work("c"), user("commit and push"), assistant("Pushed.")],
    }
    for name, messages in sessions.items():
        lt.add("ana", name, messages)
    drain(lt)
    return lt


def recalled(lt, prompt, effort):
    return framed(lt.context("ana", prompt, effort=effort), "recalled_history")


@pytest.mark.parametrize("effort", ["fast", "sparing"])
def test_talk_comes_before_traffic_and_an_earlier_asking_is_no_answer(lt, effort):
    text = recalled(lt, "Why did we drop the queue?", effort)
    assert REASON in text and "Why did we drop" not in text
    assert text.count("tool result") <= (3 if effort == "sparing" else 8)  # Thirty-two have the same words.


@pytest.mark.parametrize("effort", ["fast", "sparing"])
def test_an_error_that_was_met_before_brings_its_output_and_its_fix(lt, effort):
    text = recalled(lt, ERROR, effort)
    assert ERROR in text and FIX in text


def test_a_search_finds_tool_output_and_the_users_very_words(lt):
    assert ERROR in lt.search("ana", "E4471").results[0].text
    assert lt.search("ana", "commit and push").results[0].text == "commit and push"


@pytest.mark.parametrize("prompt", ["commit and push", "can you drop this queue?", "continue", "把这个删掉"])
def test_a_routine_prompt_gets_nothing(lt, prompt):
    assert recalled(lt, prompt, "sparing") == ""
