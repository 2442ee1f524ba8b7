"""Reads a chat that is kept as a tree of edits and regenerations, once its reader has found the nodes."""

import math
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from longthread.importer.entries import Json
from longthread.importer.readers import FileImport, ParsedMessage, with_origin


class Node(NamedTuple):
    parent: str | None
    time: object
    message: Any
    """None for a node that only joins others."""


def visible_drafts(
    nodes: Mapping[str, Node],
    current: object,
    convert: Callable[[Any, FileImport], list[ParsedMessage]],
    line: int,
    file: FileImport,
) -> list[ParsedMessage]:
    """Return the messages of the branch that ends in `current`, or else of the newest."""

    def age(key: str) -> float:
        # A message has no time while it is only in the browser, and so is newer than those that have one.
        time = file.times.parse_if_valid(nodes[key].time)
        return time.timestamp() if time else 0 if nodes[key].message is None else math.inf

    parents = {key: node.parent for key, node in nodes.items()}
    path = visible_keys(parents, {key for key in nodes if nodes[key].message is not None}, age, current, file)
    drafts: list[ParsedMessage] = []
    for key in path:
        with file.record(line, f"message {key[:40]}"):
            time = file.times.parse(nodes[key].time, line)
            drafts += with_origin(convert(nodes[key].message, file), line, key, time)
    return drafts


def claims_mapping(value: object, is_message: Callable[[Json], bool], key_if_empty: str) -> bool:
    """True for a chat with a `mapping` of nodes whose messages are of one app, or with that key if it has none."""
    if not isinstance(value, dict) or not isinstance(nodes := value.get("mapping"), dict):
        return False
    messages = [node["message"] for node in nodes.values() if isinstance(node, dict) and node.get("message")]
    return any(isinstance(each, dict) and is_message(each) for each in messages) if messages else key_if_empty in value


def visible_keys(
    parents: Mapping[str, str | None],
    messages: Collection[str],
    age: Callable[[str], float],
    current: object,
    file: FileImport,
) -> list[str]:
    """List the `messages` from the root to `current`, or to the newest leaf. `age` gives a node's time, or 0.

    Where a parent is missing, the path goes on from the newest older leaf of the tree that it broke off from.
    """
    inner = set(parents.values())
    leaves = sorted((node for node in parents if node not in inner), key=age) or list(parents)
    node = current if isinstance(current, str) and current in parents else leaves[-1] if leaves else None
    path: dict[str, None] = {}
    roots: dict[str, str] = {}
    while node is not None and node not in path:
        path[node] = None
        orphan, node = node, parents[node]
        if node is not None and node not in parents:
            while leaves and (_root_of(leaves[-1], parents, roots) in path or 0 < age(orphan) < age(leaves[-1])):
                leaves.pop()
            node = leaves.pop() if leaves else None
    visible = [key for key in reversed(path) if key in messages]
    file.skip("message on an abandoned branch", len(messages) - len(visible))
    file.skip("empty conversation", not visible)
    return visible


def _root_of(node: str, parents: Mapping[str, str | None], known: dict[str, str]) -> str:
    """`known` keeps the answers, so that many leaves of one tree do not each climb all of it."""
    climbed: set[str] = set()
    while node not in known and node not in climbed:
        climbed.add(node)
        if (parent := parents[node]) is not None and parent in parents:
            node = parent
    known |= dict.fromkeys(climbed, root := known.get(node, node))
    return root
