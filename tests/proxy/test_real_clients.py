"""What chat clients and model servers do that the protocol does not promise."""

import pytest

from tests.proxy.fake_providers import EVENTS, text
from tests.proxy.said import assistant, only_session, sessions_of, user
from tests.proxy.upstream import FakeUpstream, calls, event


@pytest.fixture
def provider():
    """One that takes fields of its own."""
    with FakeUpstream() as fake:
        yield fake


def ask(gpt, messages, **options):
    answer = gpt.chat.completions.create(model="m", messages=messages, **options)
    return list(answer) if options.get("stream") else assistant(answer.choices[0].message.content)


def piece(arguments, call_id=None, name=None, index=0):
    function = {"arguments": arguments, **({"name": name} if name else {})}
    return event({"tool_calls": [{"index": index, "id": call_id, "function": function}]})


@pytest.mark.parametrize(
    "pieces",
    [
        [piece('{"p":"A"}', "g1", "look"), piece('{"p":"B"}', "g2", "look")],
        [piece('{"p":', "g1", "look"), piece('"A"}'), piece("", "g2", "look"), piece('{"p":"B"}')],
        [piece('{"p":', "g1", "look"), piece('{"p":', "g2", "look"), piece('"A"}', "g1", "look"), piece('"B"}', "g2")],
        [piece("", "g1", "look"), piece("", "g2", "look", 1), piece('{"p":"A"}'), piece('{"p":"B"}', index=1)],
    ],
)
def test_streamed_parallel_calls_are_separate_however_they_are_numbered(memory, gpt, provider, pieces):
    provider.script.append((200, EVENTS, [*pieces, event({}, "tool_calls")]))
    ask(gpt, [user("Read A and B.")], stream=True)
    assert only_session(memory)[1] == 'look({"p":"A"})\nlook({"p":"B"})'


def test_reasoning_and_signatures_are_stored_and_sent_on_as_they_came(memory, gpt, provider):
    details = [{"type": "reasoning.text", "index": 0, "text": half} for half in ("thi", "nk")]
    signed = calls(("c1", "look", {}))["tool_calls"][0] | {"extra_content": {"google": {"thought_signature": "abc"}}}
    deltas = [{"reasoning_content": each["text"], "reasoning_details": [each]} for each in details]
    provider.script.append((200, EVENTS, [*map(event, deltas), event({"tool_calls": [signed]}, "tool_calls")]))
    ask(gpt, [user("Tide?")], stream=True)
    thought = {"reasoning_content": "think", "reasoning_details": [details[0] | {"text": "think"}]}
    called = assistant(None) | thought | {"tool_calls": [signed]}
    (session,) = sessions_of(memory)
    assert memory.messages("ana", session).items[1].body() == called
    messages = [user("Tide?"), called, {"role": "tool", "tool_call_id": "c1", "content": "low"}]
    ask(gpt, messages)
    assert provider.prompt == messages


DECORATIONS = {
    "before": lambda said, n: [user(f"[Current time: 09:0{n}]\n{said}")],
    "tags": lambda said, n: [user(f"<request>{said}</request><open>file{n}.py</open>")],
    "part": lambda said, n: [user([text(said), text(f"Open: file{n}.py")])],
    "message before": lambda said, n: [user(f"Open: file{n}.py"), user(said)],
    "message after": lambda said, n: [user(said), user(f"Open: file{n}.py")],
}


@pytest.mark.parametrize("session", [{}, {"X-Session-Id": "s"}], ids=["unnamed", "named"])
@pytest.mark.parametrize("decorate", DECORATIONS.values(), ids=DECORATIONS)
def test_a_last_turn_that_comes_back_plain_is_the_same_turn(memory, gpt, decorate, session):
    history = []
    for number, said in enumerate(["Plan a walk.", "Go on.", "Go on.", "加一个咖啡馆"]):
        history += [user(said), ask(gpt, history + decorate(said, number), extra_headers=session)]
    assert len(only_session(memory)) == 4 * (len(decorate("", 0)) + 1)


def test_an_edit_is_not_taken_for_a_turn_without_its_decoration(memory, gpt, provider):
    provider.script += ["OK."] * 3
    history = [user("yes"), ask(gpt, [user("yes")])]
    ask(gpt, [*history, user("yes, delete it")])
    ask(gpt, [*history, user("no, keep it")])
    assert "delete" not in str(provider.prompt)
    assert list(sessions_of(memory).values()) == [["yes", "OK.", "no, keep it", "OK."], ["yes, delete it", "OK."]]


def test_a_chat_clients_cache_markers_are_passed_on_and_not_stored(memory, gpt, provider):
    history, mark = [], {"cache_control": {"type": "ephemeral"}}
    for said in ("One", "Two"):
        history += [user([text(said)]), ask(gpt, [*history, user([text(said, **mark)])])]
        assert provider.prompt[-1]["content"][-1] == text(said, **mark)
        assert str(provider.prompt).count("cache_control") == 1
    assert "cache_control" not in str(memory.export_user("ana"))
