"""OpenAI's Responses API, as the official client and the Agents SDK see it."""

import asyncio

import agents
import httpx
import openai
import pytest

from longthread.server.app import create_app
from tests.proxy.fake_providers import EVENTS, function_call, named_event, output_message, reasoning
from tests.proxy.said import only_session, sessions_of, user
from tests.serving import serving

IMAGE = {"type": "input_image", "image_url": "data:image/png;base64," + "QUJD" * 100_000, "detail": "auto"}


def ask(gpt, given, previous=None, **options):
    following = {"previous_response_id": previous} if previous else {}
    return gpt.responses.create(model="m", input=given, **following, **options)


def output(call_id, said, kind="function_call"):
    return {"type": f"{kind}_output", "call_id": call_id, "output": said}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("resends", [False, True])
def test_a_reasoning_tool_loop_reaches_the_model_as_sent_and_is_stored_once(memory, gpt, provider, stream, resends):
    patch = {"type": "custom_tool_call", "id": "ctc_1", "call_id": "b", "name": "patch", "input": "+ a line"}
    shell = {"type": "shell_call", "id": "sh_1", "call_id": "c", "action": {"commands": ["ls"]}}
    listed = [{"stdout": "tides.txt", "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}]
    answers = [
        [reasoning("1"), output_message("Looking.") | {"phase": "commentary"}, function_call("a", path="x"), patch],
        [reasoning("2"), shell],
        [output_message("Low tide.", "2")],
    ]
    turns = [
        [{"role": "developer", "content": "No guessing."}, user([{"type": "input_text", "text": "Tide?"}, IMAGE])],
        [output("a", [IMAGE]), output("b", "done", "custom_tool_call")],
        [output("c", listed, "shell_call")],
    ]
    provider.script += answers
    items, previous = [], None
    for turn, answer in zip(turns, answers, strict=True):
        items += turn
        got = ask(gpt, items if resends else turn, previous, instructions="Be brief.", stream=stream)
        got = list(got)[-1].response if stream else got
        assert (provider.requests[-1]["input"], provider.requests[-1]["instructions"]) == (items, "Be brief.")
        items, previous = items + answer, None if resends else got.id
    assert only_session(memory) == [
        "Tide?\n[image]",
        'Looking.\nlook({"path": "x"})\npatch(+ a line)',
        "[image]",
        "done",
        'shell({"commands":["ls"]})',
        "tides.txt",
        "Low tide.",
    ]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("by_id", [False, True])
def test_an_agent_of_the_agents_sdk_uses_its_tool_and_carries_on(memory, proxy_url, provider, stream, by_id):
    @agents.function_tool
    def look(place: str) -> str:
        return f"Low tide at {place}."

    async def talk():
        async with openai.AsyncOpenAI(
            base_url=f"{proxy_url}/v1", api_key="-", default_headers={"X-User-Id": "ana"}
        ) as client:
            agent = agents.Agent(
                "Guide", instructions="Help.", tools=[look], model=agents.OpenAIResponsesModel("m", client)
            )

            async def run(given, **options):
                if not stream:
                    return await agents.Runner.run(agent, given, **options)
                result = agents.Runner.run_streamed(agent, given, **options)
                assert [event async for event in result.stream_events()]
                return result

            first = await run("Tide?", auto_previous_response_id=by_id)
            if by_id:
                return await run("Wind?", previous_response_id=first.last_response_id)
            return await run([*first.to_input_list(), user("Wind?")])

    agents.set_trace_processors([])  # or it reports each run to OpenAI
    agents.set_tracing_disabled(True)
    provider.script += [[reasoning("1"), function_call("a", place="Brest")], "It is low.", "Calm."]
    assert asyncio.run(talk()).final_output == "Calm."
    assert only_session(memory) == [
        "Tide?",
        'look({"place": "Brest"})',
        "Low tide at Brest.",
        "It is low.",
        "Wind?",
        "Calm.",
    ]
    assert "Low tide at Brest." in str(provider.requests[-1]["input"])


def test_a_response_id_outlives_a_restart_and_an_archive(open_lt, provider):
    def continued(memory, previous):
        with serving(create_app(memory)) as url, openai.OpenAI(base_url=f"{url}/v1", api_key="-") as gpt:
            return ask(gpt, f"Question {len(provider.requests)}", previous, safety_identifier="ana").id

    with open_lt(upstream_url=provider.url) as first:
        previous = continued(first, None)
    previous = continued(second := open_lt(upstream_url=provider.url), previous)
    (third := open_lt("other", upstream_url=provider.url)).import_user("ana", second.export_user("ana"))
    continued(third, previous)
    assert only_session(third) == ["Question 0", "Answer 1.", "Question 1", "Answer 2.", "Question 2", "Answer 3."]


def test_each_branch_from_one_response_can_be_continued_and_sees_only_itself(memory, gpt, provider):
    root = ask(gpt, "Name a fruit.").id
    tips = {"apple": root, "lemon": root}
    for step in range(3):
        for fruit, other in (("apple", "lemon"), ("lemon", "apple")):
            provider.script.append("OK.")
            tips[fruit] = ask(gpt, f"{fruit} {step}", tips[fruit]).id
            shown = str(provider.requests[-1]["input"])
            assert all(each in shown for each in ["Name a fruit.", *(f"{fruit} {n}" for n in range(step + 1))])
            assert other not in shown
    assert memory.status("ana").messages == 14


def test_a_response_id_is_one_users_and_is_erased_with_its_message(memory, gpt, provider):
    provider.script += [[function_call("a", pin="4711")], "Done."]
    called = ask(gpt, "Look it up.").id
    done = ask(gpt, [output("a", "found")], called).id
    (session,) = sessions_of(memory)
    memory.delete_message("ana", session, memory.messages("ana", session).items[1].id)
    for previous, user_id in [(called, "ana"), (done, "bo"), ("resp_never", "ana")]:
        with pytest.raises(openai.BadRequestError) as raised:
            ask(gpt, "More", previous, extra_headers={"X-User-Id": user_id})
        assert (raised.value.code, raised.value.param) == ("previous_response_not_found", "previous_response_id")
    ask(gpt, "More", done)
    assert "4711" not in str(provider.requests[-1])
    assert only_session(memory) == ["Look it up.", "found", "Done.", "More", "Answer 3."]


def test_a_failed_call_is_retried_and_an_empty_answer_continued_by_id(memory, gpt, provider):
    provider.script += [[reasoning("1")], (500, {}, [b"{}"])]
    silent = ask(gpt, "Think.").id
    with pytest.raises(openai.InternalServerError):
        ask(gpt, "Well?", silent)
    ask(gpt, "Well?", silent)
    assert only_session(memory) == ["Think.", "Well?", "Answer 3."]


def test_a_reference_to_an_item_of_an_earlier_answer_is_that_item(memory, gpt, provider):
    item_id = ask(gpt, "One").output[0].id
    ask(gpt, [user("One"), {"type": "item_reference", "id": item_id}, user("Two")])
    assert only_session(memory) == ["One", "Answer 1.", "Two", "Answer 2."]


def test_counting_tokens_includes_the_previous_response_and_stores_nothing(memory, gpt, provider):
    previous = ask(gpt, "word " * 100).id
    assert gpt.responses.input_tokens.count(model="m", input="Hi", previous_response_id=previous).input_tokens == 77
    assert [item["role"] for item in provider.requests[-1]["input"]] == ["user", "assistant", "user"]
    assert memory.status("ana").messages == 2


def test_a_broken_stream_is_an_error_and_is_not_stored(memory, gpt, provider):
    provider.script.append((200, EVENTS, [named_event("response.output_item.done", item=output_message("Half"))]))
    with pytest.raises(openai.APIError, match="broke off"):
        list(ask(gpt, "Hi", stream=True))
    provider.script.append((200, EVENTS, [named_event("response.failed", response={"id": "r", "status": "failed"})]))
    assert [event.type for event in ask(gpt, "Hi", stream=True)] == ["response.failed"]
    assert only_session(memory) == ["Hi"]


def test_a_callers_mistake_names_its_field(memory, proxy_url):
    for field, mistake in [
        ("user", {"user": None}),
        ("input", {"input": []}),
        ("input[0].role", {"input": [{"content": "x"}]}),
        ("input[1].content", {"input": [user("x"), user([{"type": "input_text"}])]}),
        ("input[0].call_id", {"input": [{"type": "function_call", "name": "x", "arguments": "{}"}]}),
        ("input[0].output", {"input": [output("a", 5)]}),
        ("conversation", {"conversation": "conv_1"}),
        ("background", {"background": True}),
    ]:
        answer = httpx.post(f"{proxy_url}/v1/responses", json={"user": "ana", "input": "Hi", **mistake}, timeout=120)
        assert (answer.status_code, answer.json()["error"]["param"]) == (400, field)
    assert memory.users().items == []
