"""Whatever a client sends comes out of its protocol's adapter as it went in, and as text out of the others."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from longthread.language.tokens import token_counter
from longthread.proxy.protocols.completions import Completions
from longthread.proxy.protocols.messages import Messages
from longthread.proxy.protocols.responses import Responses
from longthread.records.base import to_json
from longthread.records.messages import Message, text_of
from tests.proxy import fake_providers as fake
from tests.proxy.fake_providers import SEAL
from tests.proxy.said import assistant, user
from tests.proxy.upstream import is_valid

words = st.sampled_from(["tide", " 潮\n", "a\x00\ud800", '"<|endoftext|>'])
extras = st.sampled_from([{}, {"novel": {"cache_control": [None, 1.5]}}])
marks = st.sampled_from([{}, {}, {}, {"cache_control": {"type": "ephemeral"}}])


def some(*kinds, least=1):
    return st.lists(st.builds(dict.__or__, st.one_of(*kinds), extras), min_size=least, max_size=3)


def one_of(*values):
    return st.sampled_from(values)


@st.composite
def anthropic_histories(draw):
    sources = {"type": "base64", "media_type": "image/png", "data": SEAL}, {"type": "url", "url": "https://a.example"}
    media = one_of(*({"type": kind, "source": source} for kind in ("image", "document") for source in sources))
    said = some(words.map(fake.text), media, one_of({"type": "novel", "signature": SEAL}))
    sealed = one_of({"type": "redacted_thinking", "data": SEAL}, {"type": "novel", "encrypted_state": SEAL})
    messages = [user(draw(words | said))]
    for step in range(draw(st.integers(0, 2))):
        ids = [f"t{step}{n}" for n in range(draw(st.integers(0, 2)))]
        uses = [fake.tool_use(each, z=draw(words), cache_control=1) | draw(extras) for each in ids]
        answer = draw(st.permutations(draw(some(words.map(fake.text), words.map(fake.thinking), sealed)) + uses))
        results = [fake.tool_result(each, draw(words | said)) | draw(one_of({}, {"is_error": True})) for each in ids]
        messages += [assistant(answer), user(results + draw(said | st.just([]) if ids else said))]
    if isinstance(last := messages[-1]["content"], list):
        last[-1] = last[-1] | draw(marks)
    return messages


@st.composite
def responses_histories(draw):
    image = {"type": "input_image", "image_url": f"data:image/png;base64,{SEAL}"}
    parts = one_of(image, image | {"detail": "low"}, {"type": "input_file", "file_data": SEAL})
    said = words | some(words.map(lambda each: {"type": "input_text", "text": each}), parts)
    refusal = fake.output_message("") | {"content": [{"type": "refusal", "refusal": "No."}]}
    others = one_of(refusal, fake.reasoning("1"), {"type": "image_generation_call", "id": "i", "result": SEAL})
    items = [user(draw(said)) | draw(one_of({}, {"type": "message"}))]
    for step in range(draw(st.integers(0, 2))):
        made, results = draw(some(words.map(fake.output_message), words.map(assistant), others)), []
        for kind in draw(st.sets(one_of("function_call", "custom_tool_call", "computer_call"))):
            fields = {
                "function_call": {"name": "f", "arguments": "{}"},
                "custom_tool_call": {"name": "f", "input": "x"},
            }
            made.append({"type": kind, "call_id": f"{kind}{step}", **fields.get(kind, {"action": {"type": "wait"}})})
            result = draw(said) if kind in fields else image | {"type": "computer_screenshot"}
            results.append({"type": f"{kind}_output", "call_id": f"{kind}{step}", "output": result} | draw(extras))
        after = draw(said.map(user) | one_of({"type": "mcp_approval_response", "approve": True}))
        items += [*draw(st.permutations(made)), *results, after]
    return items


def stored(adapter):
    """As the messages come back from the database."""
    bodies = [json.loads(to_json(Message.model_validate(each).body())) for each in adapter.to_chat().messages]
    assert SEAL[:40] not in "".join(map(text_of, bodies))
    unsealed = json.loads(to_json(bodies).replace(SEAL, "x"))
    assert token_counter().messages(bodies) == token_counter().messages(unsealed)
    return bodies


def check_as_completions(bodies):
    request = Completions({"messages": []}).to_upstream(bodies)
    fake.check_completions(request)
    assert is_valid(request["messages"])


@settings(max_examples=60)
@given(
    anthropic_histories(), st.sampled_from([{}, {"system": "Be brief."}, {"system": [fake.text("A"), fake.text("B")]}])
)
def test_anthropics_messages(messages, system):
    adapter = Messages({"messages": messages, "max_tokens": 9, **system})
    bodies, last = stored(adapter), messages[-1]["content"]
    marked = isinstance(last, list) and "cache_control" in last[-1]
    added = {} if marked else {"cache_control": {"type": "ephemeral"}}  # Only a request without a marker gets one.
    assert adapter.to_upstream(bodies) == adapter.body | added
    fake.check_responses(Responses({}).to_upstream(bodies))
    check_as_completions(bodies)


@settings(max_examples=60)
@given(responses_histories(), st.sampled_from([{}, {"instructions": "Be brief."}]))
def test_responses_items(items, instructions):
    adapter = Responses({"input": items, **instructions})
    bodies = stored(adapter)
    assert adapter.to_upstream(bodies) == adapter.body
    fake.check_messages(Messages({"messages": [], "max_tokens": 9}).to_upstream(bodies))
    check_as_completions(bodies)


def test_an_exchange_that_the_prompt_cut_is_still_valid():
    shell = {"type": "shell_call", "id": "sh", "call_id": "a", "action": {"commands": ["ls"]}}
    listed = {"type": "shell_call_output", "call_id": "a", "output": [{"stdout": "many files"}]}
    adapter = Responses({"input": [user("List."), fake.reasoning("1"), shell, listed]})
    asked, called, result = stored(adapter)
    plain = {key: called[key] for key in ("role", "content", "tool_calls")}
    for prompt in ([asked, called, result | {"content": "many"}], [asked, plain, result]):
        request = adapter.to_upstream(prompt)
        fake.check_responses(request)
        assert "many" in str(request["input"][-1]["output"])
