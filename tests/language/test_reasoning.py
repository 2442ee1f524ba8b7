import pytest

from longthread.language.reasoning import MARKERS, without_reasoning


@pytest.mark.parametrize(
    "reply",
    [
        *(f"{opening}hmm{closing}Yes." for opening, closing in MARKERS.items()),
        "\n<THINK>\nhmm ```\n</THINK>\n\nYes.",
        "hmm\n</think>\n\nYes.",
        "<think>one</think><think>two</think> Yes.",
        '<thinking mode="deep">hmm</thinking><answer>Yes.</answer>',
        "<antThinking>hmm</antThinking>\nYes.",
        '<details type="reasoning" done="true" duration="3">\n<summary>Thought</summary>\n> hmm\n</details>\nYes.',
        '<details style="color:gray" open> <summary> Thinking... </summary>hmm</details>Yes.',
        "<details><summary>已深度思考（用时 3 秒）</summary>嗯</details>\n\nYes.",
        ":::thinking\nhmm\n:::\nYes.",
        "```thinking\nhmm\n```\nYes.",
        "Thinking...\nhmm\n...done thinking.\n\nYes.",
        "*Thinking...*\n\n> hmm\n>\n> so\n\nYes.",
        "Yes.\n<think>hmm</think>",
    ],
)
def test_reasoning_is_removed(reply):
    assert without_reasoning(reply) == "Yes."


def test_the_text_around_reasoning_is_kept_and_a_reply_cut_off_in_it_is_empty():
    assert without_reasoning("Looking.<think>hmm</think>Found.") == "Looking.\n\nFound."
    assert without_reasoning("<think>hmm, so") == ""


@pytest.mark.parametrize(
    "reply",
    [
        "R1 puts it between <think> and </think>.",
        "It opens with <think>, then\n</think>\nends it.",
        "Strip `<think>x</think>` first, or split on `</think>`\n",
        "Split the text on </think> and keep the rest.",
        "Like so:\n```\n<think>\nhmm\n</think>\n```\n",
        "Like so:\n~~~\n<think>hmm</think>\n~~~",
        "Add this line:\n<think>",
        "<details><summary>Thoughts on ferns</summary>Water them.</details>",
        "Thinking... no.",
        "Thinking...\nNo.",
    ],
)
def test_a_reply_that_only_mentions_the_marks_is_unchanged(reply):
    assert without_reasoning(reply) == reply
