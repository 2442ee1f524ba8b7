"""Reasoning models and token limits, against a fake endpoint on loopback."""

import json

import pytest

from longthread import Settings
from longthread.models.llm import Llm
from tests.fakes import FakeLlm
from tests.making import assistant, settle, user

ANSWER, THOUGHT = "The user lives in Lisbon and likes tea.", "Hmm, the user lives in Lisbon, likes tea, so"


def completion(content, finish_reason="stop", **more):
    return json.dumps({"choices": [{"message": {"content": content, **more}, "finish_reason": finish_reason}]}).encode()


@pytest.fixture
def summarised(open_lt):
    def summarised(reply):
        with FakeLlm(reply) as fake:
            lt = open_lt(llm_base_url=fake.url, llm_model="fake", llm_tasks={"summaries"})
            lt.add("ana", "s", [user("I live in Lisbon. I like tea."), assistant("Noted.")], background=True)
            notices = settle(lt).notices
        return lt.summaries.of_user("ana"), " ".join(notices)

    return summarised


@pytest.mark.parametrize(
    "reply",
    [
        f"<think>{THOUGHT}</think>\n\n{ANSWER}",
        f"{THOUGHT}</think>{ANSWER}",
        f"<think>{THOUGHT}</think>\n<answer>{ANSWER}</answer>",
        f"<thinking>{THOUGHT}</thinking>{ANSWER}",
        f"<seed:think>{THOUGHT}</seed:think>{ANSWER}",
        f"[THINK]{THOUGHT}[/THINK]{ANSWER}",
        f"◁think▷{THOUGHT}◁/think▷{ANSWER}",
        f"<|channel>thought\n{THOUGHT}<channel|>{ANSWER}",
        f"<|channel|>analysis<|message|>{THOUGHT}<|end|><|start|>assistant<|channel|>final<|message|>{ANSWER}<|return|>",
        completion(ANSWER, reasoning_content=THOUGHT),
        completion([{"type": "thinking", "thinking": [{"text": THOUGHT}]}, {"type": "text", "text": ANSWER}]),
    ],
)
def test_only_the_answer_is_stored(summarised, reply):
    summary, notices = summarised(lambda _: reply)
    assert (summary.method, summary.text, notices) == ("llm", ANSWER, "")


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        (f"<think>{THOUGHT}", "still reasoning"),
        (completion(THOUGHT, "length"), "cut off"),
        (completion(None, "length", reasoning=THOUGHT), "cut off"),
        (completion(ANSWER, "content_filter"), "content filter"),
        (completion("", reasoning_content=THOUGHT), "not in the form"),
    ],
)
def test_an_unfinished_answer_is_not_taken_and_the_status_says_why(summarised, reply, why):
    summary, notices = summarised(lambda _: reply)
    assert summary.method == "digest" and "Hmm" not in summary.text
    assert "built-in path answered for summaries" in notices and why in notices


def test_a_model_that_knows_the_limit_by_its_newer_name_has_room_to_think(summarised):
    def thinker(request):
        if "max_tokens" in request:
            return 400, b"'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
        return completion(ANSWER) if request["max_completion_tokens"] > 5000 else completion("", "length")

    assert summarised(thinker)[0].text == ANSWER


def test_a_model_with_a_small_window_is_asked_for_less_under_the_same_name():
    refusal = (400, b"'max_tokens' or 'max_completion_tokens' is too large for the maximum context length")
    with FakeLlm(lambda request: refusal if request["max_tokens"] > 1000 else "fine") as fake:
        llm = Llm(Settings(llm_base_url=fake.url, llm_model="fake"))
        assert llm.chat([{"role": "user", "content": "a"}], max_tokens=200) == "fine"
    assert [each["max_tokens"] for each in fake.requests] == [8392, 2248, 200]
