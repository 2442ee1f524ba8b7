"""Finds the visible path through a conversation whose messages were edited and regenerated."""

from collections.abc import Callable, Mapping


def visible_path(parents: Mapping[str, str | None], age: Callable[[str], float], current: object = None) -> list[str]:
    """The nodes from the root to `current`, or to the newest leaf. `age` gives a node's time, or 0.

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
    return list(reversed(path))


def _root_of(node: str, parents: Mapping[str, str | None], known: dict[str, str]) -> str:
    """`known` keeps the answers, so that many leaves of one tree do not each climb all of it."""
    climbed: set[str] = set()
    while node not in known and node not in climbed:
        climbed.add(node)
        if (parent := parents[node]) is not None and parent in parents:
            node = parent
    known |= dict.fromkeys(climbed, root := known.get(node, node))
    return root
