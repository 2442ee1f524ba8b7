"""Fake Messages and Responses endpoints, which refuse what Anthropic's and OpenAI's are known to refuse."""

import json
import re
from itertools import accumulate, pairwise

from tests.proxy.upstream import FakeUpstream

EVENTS = {"Content-Type": "text/event-stream"}
SEAL = "c2VhbGVk" * 4000
"""As long as a real signature or encrypted state."""


def named_event(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()


def thinking(text):
    return {"type": "thinking", "thinking": text, "signature": text + SEAL}


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


def tool_use(call_id, name="look", **given):
    return {"type": "tool_use", "id": call_id, "name": name, "input": given}


def tool_result(call_id, content, **fields):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, **fields}


def reasoning(name):
    return {"type": "reasoning", "id": f"rs_{name}", "summary": [], "encrypted_content": name + SEAL}


def function_call(call_id, name="look", **given):
    fields = {"call_id": call_id, "name": name, "arguments": json.dumps(given)}
    return {"type": "function_call", "id": f"fc_{call_id}", "status": "completed", **fields}


def output_message(words, name="1"):
    content = [{"type": "output_text", "text": words, "annotations": []}]
    return {"type": "message", "id": f"msg_{name}", "role": "assistant", "status": "completed", "content": content}


_BLOCK_FIELDS = {
    "text": {"text", "citations"},
    "image": {"source"},
    "document": {"source", "title", "citations"},
    "thinking": {"thinking", "signature"},
    "redacted_thinking": {"data"},
    "tool_use": {"id", "name", "input", "caller"},
    "tool_result": {"tool_use_id", "content", "is_error"},
    "tool_reference": {"tool_name"},
    "server_tool_use": {"id", "name", "input"},
    "web_search_tool_result": {"tool_use_id", "content"},
}


def check_messages(request):
    assert isinstance(request["max_tokens"], int)
    assert "thread" not in request, "a thread's history may not be sent again"
    assert json.dumps(request).count('"cache_control"') <= 4, "more than 4 cache markers"
    assert request["messages"][0]["role"] == "user", "the first message must be the user's"
    waiting, used = [], set()
    for before, message in pairwise([{}, *request["messages"]]):
        assert set(message) - {"output_config"} == {"role", "content"}, f"extra fields: {set(message)}"
        assert message["role"] in ("user", "assistant", "system")
        assert message["content"] or "output_config" in message, "empty content"
        assert message["role"] != "system" or before["role"] == "user", "a system message must follow the user's"
        blocks = message["content"] if isinstance(message["content"], list) else []
        for block in blocks:
            _check_block(block)
        results = [block.get("tool_use_id") for block in blocks if block["type"] == "tool_result"]
        assert sorted(results) == sorted(waiting), "calls and results do not pair up"
        assert all(block["type"] == "tool_result" for block in blocks[: len(results)]), "results must come first"
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        assert not used & set(waiting), "tool_use ids must be unique"
        used.update(waiting)
    assert not waiting


def prefixes(request):
    """All that stands before each message, and before the reply. Markers do not count, and a string is one block."""

    def plain(value):
        if isinstance(value, dict):
            return {key: plain(each) for key, each in value.items() if key != "cache_control"}
        return list(map(plain, value)) if isinstance(value, list) else value

    def blocks(content):
        return plain([text(content)] if isinstance(content, str) else content)

    pieces = [[blocks(request.get("system")), plain(request.get("tools"))]]
    pieces += [[message["role"], blocks(message["content"])] for message in request["messages"]]
    return list(
        accumulate((json.dumps(each, sort_keys=True) for each in pieces), lambda a, b: hash((a, b)), initial=0)
    )[1:]


def signatures(content):
    return [block["signature"] for block in content if isinstance(block, dict) and block["type"] == "thinking"]


def callable_tools(request):
    """A deferred tool is hidden from the model until a reference loads it."""
    loaded = re.findall(r'"tool_name": "(\w+)"', json.dumps(request["messages"]))
    return {tool["name"] for tool in request["tools"] if not tool.get("defer_loading") or tool["name"] in loaded}


def _check_block(block):
    assert set(block) - {"type", "cache_control"} <= _BLOCK_FIELDS[block["type"]], f"extra fields: {set(block)}"
    assert block.get("text", "x").strip(), "empty text block"
    if block["type"] == "thinking":
        assert block["signature"] == block["thinking"] + SEAL, "invalid signature"
    if block["type"] == "tool_use":
        assert re.fullmatch("[a-zA-Z0-9_-]+", block["id"])
        assert isinstance(block["input"], dict)
    if block["type"] == "tool_result" and isinstance(block.get("content"), list):
        for inner in block["content"]:
            _check_block(inner)


_ITEM_FIELDS = {
    "message": {"role", "content", "phase"},
    "reasoning": {"summary", "encrypted_content", "content"},
    "function_call": {"call_id", "name", "arguments"},
    "custom_tool_call": {"call_id", "name", "input"},
    "shell_call": {"call_id", "action"},
    "additional_tools": {"role", "tools"},
    "web_search_call": {"action"},
    **{f"{kind}_call_output": {"call_id", "output"} for kind in ("function", "custom_tool", "shell")},
}
_PART_FIELDS = {
    "input_text": {"text"},
    "output_text": {"text", "annotations", "logprobs"},
    "input_image": {"image_url", "detail"},
    "input_file": {"file_data", "filename"},
}


def check_responses(request):
    assert "previous_response_id" not in request, "this upstream keeps nothing"
    items = request["input"] if isinstance(request["input"], list) else []
    waiting = {}
    for item, after in zip(items, [*items[1:], {}], strict=False):
        kind = item.get("type", "message")
        assert set(item) - {"type", "id", "status"} <= _ITEM_FIELDS[kind], f"extra fields: {set(item)}"
        if kind == "message":
            assert item["role"] in ("user", "assistant", "system", "developer")
            assert item["role"] != "assistant" or "type" in item, "llama.cpp cannot tell this item's type"
            for part in item["content"] if isinstance(item["content"], list) else ():
                assert set(part) - {"type"} <= _PART_FIELDS[part["type"]]
                assert (part["type"] == "output_text") == (item["role"] == "assistant")
        elif kind == "reasoning":
            assert item["encrypted_content"] == item["id"][3:] + SEAL, "invalid encrypted content"
            assert after.get("id"), "reasoning without its required following item"
        elif kind.endswith("_output"):
            assert waiting.pop(item["call_id"]) + "_output" == kind
        elif "call_id" in item:
            waiting[item["call_id"]] = kind
    assert not waiting, "a call has no output"


def check_completions(request):
    for message in request["messages"]:
        assert set(message) <= {"role", "content", "tool_calls", "tool_call_id"}, f"extra fields: {set(message)}"
        assert message.get("content") is not None or message.get("tool_calls")
        for part in message["content"] if isinstance(message.get("content"), list) else ():
            assert set(part) == {"type", part["type"]}
            assert part["type"] in (("text", "image_url") if message["role"] == "user" else ("text",))


class FakeProviders(FakeUpstream):
    """Speaks all three protocols. An answer in `script` may also be a list of blocks, or of items."""

    def __init__(self):
        super().__init__()
        self.refusals, self.cache_hits = [], []
        """For each request of Anthropic's, whether all of the one before was read from the cache."""
        self._made_on, self._cached = {}, None

    def _check_anthropics(self, request):
        """A thinking block is bound to its prefix, and nothing is cached without a marker."""
        check_messages(request)
        before = prefixes(request)
        for prefix, message in zip(before, request["messages"], strict=False):
            for signature in signatures(message["content"]):
                assert prefix in self._made_on.get(signature, [prefix]), "the thinking block's prefix has changed"
        is_marked = '"cache_control"' in json.dumps(request)
        self.cache_hits.append(is_marked and self._cached in before)
        self._cached = before[-1] if is_marked else None

    def _answer(self, request, path):
        route = path.partition("?")[0].rpartition("/")[2]
        if route in ("count_tokens", "input_tokens"):
            return 200, {}, [b'{"input_tokens": 77}']
        checks = {"messages": self._check_anthropics, "responses": check_responses, "completions": check_completions}
        try:
            checks[route](request)
        except (AssertionError, KeyError) as error:
            self.refusals.append(repr(error))
            problem = {"type": "invalid_request_error", "message": f"The fake upstream refuses this: {error!r}"}
            return 400, {}, [json.dumps({"type": "error", "error": problem}).encode()]
        if route == "completions":
            return super()._answer(request, path)
        answer, number = self._next(request), len(self.requests)
        if isinstance(answer, tuple):
            return answer
        for signature in signatures(answer) if route == "messages" else ():
            self._made_on.setdefault(signature, []).append(prefixes(request)[-1])
        whole, events = (_message if route == "messages" else _response)(answer, number)
        return (200, EVENTS, events) if request.get("stream") else (200, {}, [json.dumps(whole).encode()])


def _message(answer, number):
    blocks = [text(answer)] if isinstance(answer, str) else answer
    usage = {"input_tokens": 1, "output_tokens": 1}
    stop = {"stop_reason": "tool_use" if any(block["type"] == "tool_use" for block in blocks) else "end_turn"}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": "fake", "usage": usage}
    events = [named_event("message_start", message=message | {"content": []}), named_event("ping")]
    for index, block in enumerate(blocks):
        start, deltas = _in_deltas(block)
        events.append(named_event("content_block_start", index=index, content_block=start))
        events += [named_event("content_block_delta", index=index, delta=delta) for delta in deltas]
        events.append(named_event("content_block_stop", index=index))
    events += [named_event("message_delta", delta=stop, usage=usage), named_event("message_stop")]
    return message | stop | {"content": blocks}, events


def _in_deltas(block):
    def halves(kind, field, whole):
        return [{"type": kind, field: half} for half in (whole[: len(whole) // 2], whole[len(whole) // 2 :])]

    if block["type"] == "text":
        cited = [{"type": "citations_delta", "citation": each} for each in block.get("citations", ())]
        return text(""), cited + halves("text_delta", "text", block["text"])
    if block["type"] == "thinking":
        signed = {"type": "signature_delta", "signature": block["signature"]}
        return block | {"thinking": "", "signature": ""}, [
            *halves("thinking_delta", "thinking", block["thinking"]),
            signed,
        ]
    if "input" in block:
        return block | {"input": {}}, halves(
            "input_json_delta", "partial_json", json.dumps(block["input"]) * bool(block["input"])
        )
    return block, []


def _response(answer, number):
    items = [output_message(answer, number)] if isinstance(answer, str) else answer
    response = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": "fake", "tools": []}
    response |= {"parallel_tool_calls": True, "tool_choice": "auto", "status": "completed", "output": items}
    response |= {"usage": {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}}
    events = [("response.created", {"response": response | {"status": "in_progress", "output": []}})]
    for index, item in enumerate(items):
        events += [
            (f"response.output_item.{step}", {"output_index": index, "item": item}) for step in ("added", "done")
        ]
    events.append(("response.completed", {"response": response}))
    return response, [named_event(kind, sequence_number=at, **fields) for at, (kind, fields) in enumerate(events)]
