"""Reads a chat that is kept as a tree of edits and regenerations, once its reader has found the nodes."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from longthread.importer.entries import Json, id_text
from longthread.importer.readers import FileImport, ParsedMessage, with_origin


class Node(NamedTuple):
    parent: str | None
    time: object
    message: Any
    """None for a node that only joins others."""


def claims_mapping(keys: set[str], key_if_empty: str) -> Callable[[Json], bool]:
    """Return the test for a chat with a `mapping` of nodes whose messages have these keys, or that has that key."""

    def claims(chat: Json) -> bool:
        said = [node.message for node in nodes_of_mapping(chat, "").values() if isinstance(node.message, dict)]
        return any(keys <= message.keys() for message in said) if said else key_if_empty in chat

    return lambda chat: isinstance(chat.get("mapping"), dict) and claims(chat)


def nodes_of_mapping(chat: Json, time_key: str) -> dict[str, Node]:
    nodes = {}
    for key, node in chat["mapping"].items():
        if isinstance(node, dict):
            time = message.get(time_key) if isinstance(message := node.get("message"), dict) else None
            nodes[key] = Node(id_text(node.get("parent")), time, message)
    return nodes


def visible_drafts(
    nodes: Mapping[str, Node], current: object, convert: Callable[..., list[ParsedMessage]], line: int, file: FileImport
) -> Iterator[ParsedMessage]:
    for key in visible_keys(nodes, current, file):
        with file.record(line, f"message {key[:40]}"):
            time = file.times.parse(nodes[key].time, line)
            yield from with_origin(convert(nodes[key].message, file), line, key, time)


def visible_keys(nodes: Mapping[str, Node], current: object, file: FileImport) -> list[str]:
    """List the messages from the root to `current`, or else to the newest leaf.

    Where a parent is missing, the path goes on from the newest leaf that is older than the orphan.
    """

    def age(key: str) -> float:
        # A message has no time while it is only in the browser, and so is newer than those that have one.
        time = file.times.parse_if_valid(nodes[key].time)
        return time.timestamp() if time else 0 if nodes[key].message is None else math.inf

    inner = {node.parent for node in nodes.values()}
    leaves = sorted((key for key in nodes if key not in inner), key=age) or list(nodes)
    key = current if isinstance(current, str) and current in nodes else leaves[-1] if leaves else None
    path: dict[str, None] = {}
    while key is not None and key not in path:
        path[key] = None
        orphan, key = key, nodes[key].parent
        if key is not None and key not in nodes:
            while leaves and (leaves[-1] in path or 0 < age(orphan) < age(leaves[-1])):
                leaves.pop()
            key = leaves.pop() if leaves else None
    visible = [key for key in reversed(path) if nodes[key].message is not None]
    file.abandoned = [key for key, node in nodes.items() if node.message is not None and key not in path]
    file.skip("message on an abandoned branch", len(file.abandoned))
    file.skip("empty conversation", not visible)
    return visible
