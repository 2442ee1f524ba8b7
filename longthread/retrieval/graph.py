"""Graph search: from the entities in the question and in its best hits, to the other chunks that mention them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import networkx as nx
from sqlalchemy import Connection

from longthread.index.vectors import Hits, Scope
from longthread.retrieval.rewrite import Query
from longthread.store import graph

_SEED_CHUNKS = 6
_MOST_ENTITIES = 12
_MOST_MENTIONS = 16
"""A name in more chunks than this links everything to everything, and is left to keyword search."""
_QUESTION = 0  # its node; chunks' keys begin above


@dataclass(frozen=True)
class Links:
    """Chunks by how strongly shared names tie them to the question, and to its best hits."""

    from_question: Hits = field(default_factory=dict)
    from_hits: Hits = field(default_factory=dict)


def follow_links(connection: Connection, scope: Scope, query: Query, leaders: Sequence[int]) -> Links:
    """Reads a bounded neighbourhood, never the whole graph."""
    seeds = {pk: 1 / (1 + rank) ** 0.5 for rank, pk in enumerate(leaders[:_SEED_CHUNKS])}
    named = sorted(graph.entities_in(connection, seeds), key=lambda edge: -seeds[edge[0]])
    edges = [(_QUESTION, entity) for entity in query.entities]
    names = list(dict.fromkeys(entity for _, entity in [*edges, *named]))[:_MOST_ENTITIES]
    if not names:
        return Links()
    web = nx.Graph(edges)
    others = graph.other_names(connection, scope.user_pk, names, scope.sessions)
    spellings = [(name, name) for name in names] + others[:_MOST_ENTITIES]
    for name, spelling in spellings:
        found = graph.chunks_with(connection, scope.user_pk, spelling, _MOST_MENTIONS + 1, scope.sessions)
        if len(found) <= _MOST_MENTIONS or (name != spelling and name in query.entities):
            web.add_edges_from((name, pk) for pk in found)
    from_question = _tied_to(web, {_QUESTION: 1.0})
    web.remove_nodes_from(query.entities)  # a second hop goes by a name that the question does not have
    return Links(from_question, _tied_to(web, seeds))


def _tied_to(web: nx.Graph, seeds: Hits) -> Hits:
    """Each shared name counts in inverse proportion to its mentions. A seed with many names spreads itself thin."""
    pairs = [(s, pk) for s in seeds if s in web for pk in sorted(nx.descendants_at_distance(web, s, 2))]
    ties: Counter[int] = Counter()
    for seed, pk, strength in nx.resource_allocation_index(web, pairs):
        ties[pk] += 2 * seeds[seed] * strength / web.degree(seed) ** 0.5
    return dict(ties)
