"""Tools with `defer_loading`, which a model sees only once a message has loaded them."""

from collections.abc import Iterator
from typing import Any

from longthread.records.native import Body, without


def shown(tools: Any, sent: list[Body]) -> Any:
    """Return the tools that count against the budget."""
    if not isinstance(tools, list) or not any(map(_is_deferred, tools)):
        return tools
    loaded = dict(_loaded(sent))
    return [tool for tool in tools if not _is_deferred(tool) or str(tool.get("name")) in loaded]


def kept_loaded(tools: Any, sent: list[Body], prompt: list[Body]) -> Body:
    """Return the request's `tools` with those stated outright whose loading the prompt has lost, or else nothing."""
    loaded = dict(_loaded(sent))
    if not (isinstance(tools, list) and loaded and (lost := without(loaded, *dict(_loaded(prompt))))):
        return {}
    listed = [lost.pop(str(tool.get("name")), None) is not None if _is_deferred(tool) else False for tool in tools]
    stated = [without(tool, "defer_loading") if is_lost else tool for tool, is_lost in zip(tools, listed, strict=True)]
    return {"tools": stated + [without(tool, "defer_loading") for tool in lost.values() if tool]}


def _is_deferred(tool: Any) -> bool:
    return isinstance(tool, dict) and bool(tool.get("defer_loading"))


def _loaded(value: Any) -> Iterator[tuple[str, Body]]:
    """Yield each loaded tool's name, with its definition if the message holds that."""
    match value:
        case {"type": "tool_reference"}:
            yield str(value.get("tool_name") or value.get("name")), {}
        case {"type": "tool_search_output", "tools": list(tools)}:
            yield from ((str(tool.get("name")), tool) for tool in tools if isinstance(tool, dict))
        case dict() | list():
            for each in value.values() if isinstance(value, dict) else value:
                yield from _loaded(each)
