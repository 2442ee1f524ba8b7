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
    roots = _Roots(parents)
    while node is not None and node not in path:
        path[node] = None
        orphan, node = node, parents[node]
        if node is not None and node not in parents:
            while leaves and (roots.of(leaves[-1]) in path or 0 < age(orphan) < age(leaves[-1])):
                leaves.pop()
            node = leaves.pop() if leaves else None
    return list(reversed(path))


class _Roots:
    def __init__(self, parents: Mapping[str, str | None]) -> None:
        self._parents = parents
        self._known: dict[str, str] = {}

    def of(self, node: str) -> str:
        trail: dict[str, None] = {}
        while node not in self._known and node not in trail:
            trail[node] = None
            if (parent := self._parents[node]) is not None and parent in self._parents:
                node = parent
        root = self._known.get(node, node)
        self._known |= dict.fromkeys(trail, root)
        return root
