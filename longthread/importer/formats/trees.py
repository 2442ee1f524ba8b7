"""Reads a chat that is kept as a tree of edits and regenerations, once its reader has found the nodes."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from longthread.importer.formats.branches import visible_path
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
    """The messages of the branch that ends in `current`, or else of the newest."""

    def age(key: str) -> float:
        # A message has no time while it is only in the browser, and so is newer than those that have one.
        time = file.times.parse_if_valid(nodes[key].time)
        return time.timestamp() if time else 0 if nodes[key].message is None else math.inf

    parents = {key: node.parent for key, node in nodes.items()}
    path = [key for key in visible_path(parents, age, current) if nodes[key].message is not None]
    file.skip("message on an abandoned branch", sum(node.message is not None for node in nodes.values()) - len(path))
    file.skip("empty conversation", not path)
    drafts: list[ParsedMessage] = []
    for key in path:
        with file.record(line, f"message {key[:40]}"):
            time = file.times.parse(nodes[key].time, line)
            drafts += with_origin(convert(nodes[key].message, file), line, key, time)
    return drafts
