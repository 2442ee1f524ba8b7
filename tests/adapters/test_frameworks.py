"""What is particular to one framework."""

import asyncio
from dataclasses import dataclass

import pytest

from longthread import ConfigurationError
from longthread.records.messages import text_of
from tests.adapters.hosts import LangChain, read_file
from tests.proxy.upstream import calls


def texts(lt, session="today", user="ana"):
    return [text_of(message.body()) for message in lt.messages(user, session).items]


@pytest.fixture
def agent_with(lt, upstream):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    from longthread.adapters.langchain import LongthreadMiddleware

    def make(*others, user_id=None, **options):
        model = ChatOpenAI(model="fake", base_url=upstream.url, api_key="none")
        return create_agent(model, [read_file], middleware=[LongthreadMiddleware(lt, user_id), *others], **options)

    return make


def test_langchain_takes_the_user_from_the_context_and_refuses_a_call_without_one(lt, agent_with):
    @dataclass
    class Context:
        user_id: int

    given, thread = {"messages": [("user", "Hello.")]}, {"configurable": {"thread_id": "today"}}
    agent_with(user_id="ana", context_schema=Context).invoke(given, thread, context=Context(7))
    assert (lt.users().items, texts(lt, user="7")) == (["7"], ["Hello.", "Answer 1."])
    with pytest.raises(ConfigurationError, match="user_id"):
        agent_with().invoke(given, thread)


def test_langchain_without_a_thread_continues_the_history_that_it_is_given(lt, agent_with):
    agent, history = agent_with(user_id="ana"), []
    for text in ("One.", "Two."):
        history = agent.invoke({"messages": [*history, ("user", text)]})["messages"]
    (session,) = lt.sessions.list("ana").items
    assert texts(lt, session.id) == ["One.", "Answer 1.", "Two.", "Answer 2."]


def test_langchain_resumes_after_an_interruption(lt, agent_with, upstream, tmp_path):
    from langchain.agents.middleware import HumanInTheLoopMiddleware
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.types import Command

    approving = HumanInTheLoopMiddleware({"read_file": True})
    agent, thread = agent_with(approving, user_id="ana", checkpointer=InMemorySaver()), {"thread_id": "today"}
    (note := tmp_path / "note").write_text("Tea")
    upstream.script = [calls(("c1", "read_file", {"path": str(note)})), "Read."]
    for given in ({"messages": [("user", "Read it.")]}, Command(resume={"decisions": [{"type": "approve"}]})):
        agent.invoke(given, {"configurable": thread})
    assert [text[:9] for text in texts(lt)] == ["Read it.", "read_file", "Tea", "Read."]


def test_langchain_sends_an_image_on_with_what_its_words_recall(lt, agent_with, upstream):
    lt.add("ana", "earlier", [{"role": "user", "content": "My spare key is under the blue pot."}])
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,QUJD"}}
    agent_with(user_id="ana").invoke({"messages": [("user", [{"type": "text", "text": "My spare key?"}, image])]})
    assert (upstream.prompt[-1]["content"][-1], "blue pot" in str(upstream.prompt)) == (image, True)


def test_langchain_keeps_signed_thinking_only_behind_the_prompt_that_it_was_made_on(lt):
    from langchain.agents import create_agent
    from langchain_core.language_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage

    from longthread.adapters.langchain import LongthreadMiddleware

    thinking, seen, history = {"type": "thinking", "thinking": "Hm.", "signature": "QUJD"}, [], []

    class Model(GenericFakeChatModel):
        def _generate(self, messages, *arguments, **options):
            seen.append([thinking in message.content for message in messages if message.type == "ai"])
            return super()._generate(messages, *arguments, **options)

    model = Model(messages=(AIMessage([thinking, {"type": "text", "text": f"Reply {n}."}]) for n in range(3)))
    agent = create_agent(model, middleware=[LongthreadMiddleware(lt, "ana", tools=[])])
    for text in ("Where is my key?", "Two.", "Three."):
        if text == "Three.":
            history[0].content = "Where is my bicycle?"
        history = agent.invoke({"messages": [*history, ("user", text)]})["messages"]
    assert seen == [[], [True], [False, False]]
    assert "Hm." not in lt.export_user("ana").model_dump_json()


def test_the_agents_session_keeps_signed_thinking_only_behind_the_prompt_that_it_was_made_on(lt):
    from agents import Agent, Model, ModelResponse, RunConfig, Runner, Usage
    from agents.models.chatcmpl_converter import Converter
    from openai.types.chat import ChatCompletionMessage

    from longthread.adapters.openai_agents import LongthreadSession

    seen = []

    class FakeClaude(Model):
        """It converts as the SDK does for LiteLLM."""

        stream_response = None

        async def get_response(self, system_instructions, input, *arguments, **options):
            sent = Converter.items_to_messages(input, model="claude", preserve_thinking_blocks=True)
            seen.append(["thinking_blocks" in message for message in sent if message["role"] == "assistant"])
            thinking = [{"type": "thinking", "thinking": "Hm.", "signature": f"QUJD{len(seen)}"}]
            reply = ChatCompletionMessage(role="assistant", content=f"Reply {len(seen)}.", thinking_blocks=thinking)
            return ModelResponse(Converter.message_to_output_items(reply, {"model": "claude"}), Usage(), None)

    for text in ("Where is my key?", "Two.", "Three.", "Four."):
        if text == "Three.":
            lt.edit_message("ana", "today", lt.messages("ana", "today").items[0].id, content="Where is my bicycle?")
        session = LongthreadSession(lt, "ana", "today")
        config = RunConfig(call_model_input_filter=session.recall, tracing_disabled=True)
        asyncio.run(Runner.run(Agent("helper", model=FakeClaude()), text, session=session, run_config=config))
    assert seen == [[], [True], [False, False], [False, False, True]]


def test_a_turn_that_was_missed_is_stored_by_a_call_for_somebody_else(server, start, outage):
    host = start(LangChain)
    outage.on = True
    host.say("Goodbye.")
    outage.on = False
    host.say("Hello.", user="ben", session="other")
    assert texts(server, f"today{host.run}", host.user_id("ana")) == ["Goodbye.", "Answer 1."]


def test_a_history_that_comes_late_takes_nothing_back(lt):
    history = [{"role": role, "content": f"Turn {n}."} for n, role in enumerate(["user", "assistant"] * 2)]
    for sent in (history, history[:2]):
        assert lt.sync("ana", sent, session_id="today") == "today"
    assert len(texts(lt)) == 4


def test_a_whole_turn_that_repeats_the_one_before_is_stored(lt):
    turn = [{"role": "user", "content": "Sure?"}, {"role": "assistant", "content": "Yes."}]
    for times in (1, 2, 3):
        lt.sync("ana", [{"role": "user", "content": "Hello."}, turn[1], *turn * times], session_id="today")
    assert len(texts(lt)) == 8


def test_the_agents_session_keeps_its_contract(lt):
    from agents import Session

    from longthread.adapters.openai_agents import LongthreadSession

    items = [
        {"role": "user", "content": "Weather?"},
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "QUJD"},
        {"type": "function_call", "id": "fc_1", "call_id": "c", "name": "weather", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c", "output": "Rain"},
    ]

    async def use():
        assert isinstance(session := LongthreadSession(lt, "ana", "today"), Session)  # noqa: RUF018
        assert (await session.get_items(), await session.pop_item()) == ([], None)
        await session.add_items(items)
        again = LongthreadSession(lt, "ana", "today")
        assert [await again.get_items(limit) for limit in (None, 1, 0)] == [items, items[-1:], []]
        assert [await again.pop_item(), await again.pop_item()] == [items[3], items[2]]
        assert await session.get_items() == items[:2]
        await session.clear_session()
        assert await again.get_items() == []

    asyncio.run(use())
