"""Reads the items of OpenAI's Responses API into the chat shape, losing nothing, and writes them again."""

from collections.abc import Iterator, Sequence
from itertools import groupby, takewhile
from typing import Any

from pydantic import ConfigDict, Field

from longthread.errors import refusal
from longthread.records.base import Record, to_json
from longthread.records.messages import call_arguments, text_of
from longthread.records.native import (
    RESPONSES,
    Body,
    answer,
    fields_of,
    image_url,
    layout_of,
    parts_of,
    without,
)

ITEM = "item"  # A part of this type holds a whole item.
TEXT_FIELD = {"input_text": "text", "output_text": "text", "text": "text", "refusal": "refusal"}
_OWN_PARTS = ("input_text", "output_text", "input_image", "input_file")
PLAIN_CALLS = {"function_call": ("function", "arguments"), "custom_tool_call": ("custom", "input")}
_FROM_THE_CLIENT = (
    "additional_tools",
    "compaction_trigger",
    "configuration_update",
    "current_time_reminder",
    "mcp_approval_response",
    "reasoning_deadline",
)
"""Any other item that is no message and no result is taken for the model's, so a resent answer stays in one piece."""


def kind_of(item: Body) -> str:
    return str(item.get("type") or ("message" if "role" in item or "id" not in item else "item_reference"))


def from_items(items: Sequence[Body]) -> list[Body]:
    """All that the model made in one go is one message."""
    for at, item in enumerate(items):
        _check(item, f"input[{at}]")
    messages: list[Body] = []
    for models, run in groupby(items, _is_the_models):
        together = list(run)
        messages += [answer_of(together)] if models else map(_said, together)
    return messages


class Item(Record):
    """An item of OpenAI's Responses API. The model's consecutive items are stored as one message."""

    model_config = ConfigDict(extra="allow")

    type: str = Field(pattern="^(message|reasoning)$|_")


def with_items_read(given: Any) -> Any:
    """Replace the items in a list by messages. Each takes the id, time and metadata of its first item."""
    runs: list[list[Any]] = []
    for at, each in enumerate(given if isinstance(given, list) else ()):
        if _is_item(each):
            _check(each, f"messages[{at}]")
        joins = runs and all(_is_item(one) and _is_the_models(one) for one in (runs[-1][0], each))
        runs += [] if joins else [[]]
        runs[-1].append(each)
    return [_as_message(run) if _is_item(run[0]) else run[0] for run in runs] or given


def _is_item(given: Any) -> bool:
    if not isinstance(given, dict) or "role" not in given:
        return isinstance(given, dict) and ("_" in kind_of(given) or kind_of(given) == "reasoning") and "type" in given
    parts = given["content"] if isinstance(given.get("content"), list) else ()
    return given["role"] != "tool" and any(isinstance(p, dict) and p.get("type") in _OWN_PARTS for p in parts)


def _as_message(items: list[Body]) -> Body:
    ours = {name: value for name in ("id", "created_at", "metadata") if (value := items[0].get(name))}
    ours = without(ours, "id") if ours.get("id") == "__fake_id__" else ours  # The Agents SDK gives it to every item.
    return from_items([without(item, "created_at", "metadata") for item in items])[0] | ours


def answer_of(items: list[Body]) -> Body:
    texts: list[str] = []
    calls, layout = [], []
    for item in items:
        if (kind := kind_of(item)) == "message":
            layout.append(item | {"content": _take_texts(item["content"], texts)})
        elif kind in PLAIN_CALLS:
            shape, field = PLAIN_CALLS[kind]
            calls.append({"id": item["call_id"], "type": shape, shape: {"name": item["name"], field: item[field]}})
            layout.append(without(item, "name", field))
        else:
            if is_call(item):  # It calls a built-in tool that the client runs, such as a shell.
                arguments = to_json(item.get("action") or item.get("operation") or item.get("arguments") or {})
                function = {"name": kind.removesuffix("_call"), "arguments": arguments}
                calls.append({"id": item["call_id"], "type": "function", "function": function})
            layout.append(item)
    return answer(texts, calls) | {RESPONSES: {"layout": layout}}


def _check(item: Body, where: str) -> None:
    needed: dict[str, tuple[str, ...]] = {"custom_tool_call_output": ("call_id",)}
    needed |= {kind: ("call_id", "name", field) for kind, (_, field) in PLAIN_CALLS.items()}
    kind = kind_of(item)
    for name in needed.get(kind, ()):
        if not isinstance(item.get(name), str):
            raise refusal(f"{where}.{name}", f"a {kind} item needs this, as text")
    if kind == "message" and item.get("role") not in ("user", "assistant", "system", "developer"):
        raise refusal(f"{where}.role", 'must be "user", "assistant", "system" or "developer"')
    if kind == "message" or kind.removesuffix("_output") in PLAIN_CALLS.keys() - {kind}:
        name = "content" if kind == "message" else "output"
        if not (isinstance(content := item.get(name), str) or (isinstance(content, list) and all(map(_fit, content)))):
            raise refusal(f"{where}.{name}", 'must be text, or a list such as [{"type": "input_text", "text": "..."}]')


def _fit(part: Any) -> bool:
    if not isinstance(part, dict) or not isinstance(part.get("type"), str):
        return False
    return part["type"] not in TEXT_FIELD or isinstance(part.get(TEXT_FIELD[part["type"]]), str)


def is_call(item: Body) -> bool:
    return kind_of(item).endswith("_call") and isinstance(item.get("call_id"), str) and not _run_upstream(item)


def _run_upstream(item: Body) -> bool:
    return item.get("execution") == "server" or kind_of(item) == "program_output"


def _answered(item: Body) -> str | None:
    """Return the id of the call that this item is the client's result of."""
    call_id = item.get("call_id") or (item.get("id") if kind_of(item) == "local_shell_call_output" else None)
    return (
        call_id if kind_of(item).endswith("_output") and isinstance(call_id, str) and not _run_upstream(item) else None
    )


def _is_the_models(item: Body) -> bool:
    if (kind := kind_of(item)) == "message":
        return bool(item["role"] == "assistant")
    return not (_answered(item) or kind in _FROM_THE_CLIENT or kind == "function_call_output")


def _take_texts(content: str | list[Body], texts: list[str]) -> list[Body] | None:
    if isinstance(content, str):
        texts.append(content)
        return None
    texts += [part[TEXT_FIELD[part["type"]]] for part in content if part["type"] in TEXT_FIELD]
    return [without(part, TEXT_FIELD.get(part["type"], "")) for part in content]


def _said(item: Body) -> Body:
    whole, kind = [{"type": ITEM, RESPONSES: item}], kind_of(item)
    if call_id := _answered(item):
        message = {"role": "tool", "tool_call_id": call_id}
        if not (isinstance(item.get("output"), str) or kind.removesuffix("_output") in PLAIN_CALLS):
            return message | {"content": whole}
        return message | {"content": _parts(item["output"]), RESPONSES: {"fields": without(item, "output")}}
    if kind != "message":
        return {"role": "developer" if item.get("role") == "developer" else "user", "content": whole}
    native = {RESPONSES: {"fields": fields}} if (fields := without(item, "role", "content")) else {}
    return {"role": item["role"], "content": _parts(item["content"]), **native}


def _parts(content: str | list[Body]) -> str | list[Body]:
    return content if isinstance(content, str) else [_part(part) for part in content]


def _part(part: Body) -> Body:
    if part["type"] in ("input_text", "output_text", "text"):
        rest = without(part, "text", *(["type"] if part["type"] == "input_text" else []))
        return {"type": "text", "text": part["text"], **({RESPONSES: rest} if rest else {})}
    if part["type"] == "input_image" and isinstance(part.get("image_url"), str):
        detail = {"detail": "low"} if part.get("detail") == "low" else {}  # It is counted for less.
        image = {"url": part["image_url"], **detail}
        return {"type": "image_url", "image_url": image, RESPONSES: without(part, "type", "image_url")}
    return {"type": part["type"], RESPONSES: part}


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
        case [part] if _holds_item(part):
            return dict(part[RESPONSES])
    fields = fields_of(result, RESPONSES)
    return fields | {"output": _content(result.get("content"))} if fields else None


def _result(message: Body, call: Body | None) -> Body:
    """Write a tool's result as an item of the kind that its call has in this prompt."""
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
    for are_items, parts in groupby(content, _holds_item):
        if are_items:
            yield from (part[RESPONSES] for part in parts)
        else:
            yield {"role": role, "content": _content(list(parts)), **fields}
            fields = without(fields, "id")


def _holds_item(part: Body) -> bool:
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
    return native if native and not _holds_item(part) else {"type": "input_text", "text": text_of({"content": [part]})}
