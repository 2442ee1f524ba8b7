"""Writes messages as items of OpenAI's Responses API. What came from that protocol is restored."""

from collections.abc import Iterator, Sequence
from itertools import groupby, takewhile

from longthread.proxy.protocols.base import image_url, parts_of
from longthread.records.messages import call_arguments, text_of
from longthread.records.native import RESPONSES, Body, fields_of, layout_of, without
from longthread.records.response_items import ITEM, PLAIN_CALLS, TEXT_FIELD, is_call, kind_of


def to_items(messages: Sequence[Body]) -> list[Body]:
    items: list[Body] = []
    calls: dict[str, Body] = {}
    for at, message in enumerate(messages):
        if message["role"] == "assistant":
            results = takewhile(
                lambda each: each["role"] == "tool", (messages[n] for n in range(at + 1, len(messages)))
            )
            made = _restored(message, list(results)) or _plain_answer(message)
            calls |= {item["call_id"]: item for item in made if is_call(item)}
            items += made
        elif message["role"] == "tool":
            items.append(_result(message, calls.get(message.get("tool_call_id") or "")))
        else:
            items += _spoken(message)
    return items


def _restored(message: Body, results: list[Body]) -> list[Body] | None:
    """The items as they came. None if any part was cut: reasoning is refused without all that followed it."""
    if (layout := layout_of(message, RESPONSES)) is None:
        return None
    texts = iter([part.get("text", "") for part in parts_of(message.get("content"))])
    calls = iter(message.get("tool_calls") or ())
    cut = {each.get("tool_call_id") for each in results if _as_sent(each) is None}
    items = []
    try:
        for item in layout:
            if (kind := kind_of(item)) == "message":
                items.append(item | {"content": _give_texts(item["content"], texts)})
            elif kind in PLAIN_CALLS:
                items.append(item | _plain_call(next(calls)))
            elif is_call(item) and next(calls)["id"] in cut:
                return None
            else:
                items.append(item)
    except (StopIteration, LookupError, TypeError):
        return None
    return items if next(texts, None) is None and next(calls, None) is None else None


def _give_texts(content: list[Body] | None, texts: Iterator[str]) -> str | list[Body]:
    if content is None:
        return next(texts)
    return [part | {TEXT_FIELD[part["type"]]: next(texts)} if part["type"] in TEXT_FIELD else part for part in content]


def _plain_answer(message: Body) -> list[Body]:
    calls = [_plain_call(call) for call in message.get("tool_calls") or ()]
    said = [part for part in parts_of(message.get("content")) if part["type"] != "thinking"]
    text = text_of({"content": said} if said or calls else message)
    spoken = {"type": "message", "role": "assistant", "content": text}  # llama.cpp refuses it without its type
    return [spoken, *calls] if text else calls


def _plain_call(call: Body) -> Body:
    kind = "function_call" if call.get("function") else "custom_tool_call"
    shape, field = PLAIN_CALLS[kind]
    return {"type": kind, "call_id": call["id"], "name": call[shape]["name"], field: call_arguments(call[shape])}


def _as_sent(result: Body) -> Body | None:
    match result.get("content"):
        case [part] if _is_item(part):
            return dict(part[RESPONSES])
    fields = fields_of(result, RESPONSES)
    return fields | {"output": _content(result.get("content"))} if fields else None


def _result(message: Body, call: Body | None) -> Body:
    """Of the kind that its call has in this prompt."""
    item = _as_sent(message)
    if item and (call is None or call["type"] not in PLAIN_CALLS or kind_of(item) == f"{call['type']}_output"):
        return item
    kind = f"{call['type']}_output" if call else "function_call_output"
    return {"type": kind, "call_id": message.get("tool_call_id"), "output": _content(message.get("content"))}


def _spoken(message: Body) -> Iterator[Body]:
    role, content = "user" if message["role"] == "function" else message["role"], message.get("content")
    fields = fields_of(message, RESPONSES)
    if not isinstance(content, list) or not content:
        yield {"role": role, "content": content or "", **fields}
        return
    for are_items, parts in groupby(content, _is_item):
        if are_items:
            yield from (part[RESPONSES] for part in parts)
        else:
            yield {"role": role, "content": _content(list(parts)), **fields}
            fields = without(fields, "id")


def _is_item(part: Body) -> bool:
    return part["type"] == ITEM and isinstance(part.get(RESPONSES), dict)


def _content(content: str | list[Body] | None) -> str | list[Body]:
    return [_written(part) for part in content] if isinstance(content, list) else content or ""


def _written(part: Body) -> Body:
    native = part[RESPONSES] if isinstance(part.get(RESPONSES), dict) else None
    if part["type"] == "text":
        return {"type": "input_text", "text": part["text"], **(native or {})}
    if url := image_url(part):
        rest = {"detail": part["image_url"].get("detail") or "auto"} if native is None else native
        return {"type": "input_image", "image_url": url, **rest}
    return native if native and not _is_item(part) else {"type": "input_text", "text": text_of({"content": [part]})}
