"""Graph search: from the entities in the question and in its best hits, to the other chunks that mention them."""

from collections.abc import Sequence

import networkx as nx
from sqlalchemy import Connection

from longthread.retrieval.rewrite import Query
from longthread.store import graph
from longthread.store.vectors.index import Hits

_SEED_CHUNKS = 4
_MOST_ENTITIES = 12
_MOST_MENTIONS = 30
_MOST_RESULTS = 60


def related_chunks(connection: Connection, user_pk: int, query: Query, leaders: Sequence[int]) -> Hits:
    """Chunks by the share of a short random walk that ends on them. It reads a bounded neighbourhood."""
    seeds: dict[int | str, float] = {pk: 1 / (1 + rank) ** 1.5 for rank, pk in enumerate(leaders[:_SEED_CHUNKS])}
    named = sorted(graph.entities_in(connection, leaders[:_SEED_CHUNKS]), key=lambda edge: -seeds[edge[0]])
    names = list(dict.fromkeys([*query.entities, *(entity for _, entity in named)]))[:_MOST_ENTITIES]
    if not names:
        return {}
    spellings = [(name, name) for name in names] + graph.other_names(connection, user_pk, names)[:_MOST_ENTITIES]
    web = nx.Graph((pk, entity) for pk, entity in named if entity in names)
    for name, spelling in spellings:
        web.add_edges_from((name, pk) for pk in graph.chunks_with(connection, user_pk, spelling, _MOST_MENTIONS))
    reached = _walk(web, seeds | dict.fromkeys(query.entities, 1.0))
    return dict(sorted(reached.items(), key=lambda hit: (-hit[1], -hit[0]))[:_MOST_RESULTS])


def _walk(web: nx.Graph, seeds: dict[int | str, float]) -> Hits:
    """From a chunk to one of its entities, and on to another chunk. A rare name passes on the most."""
    reached: Hits = {}
    for seed, weight in seeds.items():
        if seed not in web:
            continue
        entities = [seed] if isinstance(seed, str) else list(web[seed])
        for entity in entities:
            others = [pk for pk in web[entity] if pk != seed]
            for pk in others:
                reached[pk] = reached.get(pk, 0.0) + weight / len(entities) ** 0.5 / len(others)
    return reached
