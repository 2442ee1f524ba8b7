"""The page's routes for the graph of names, which it shows as they were written and each once."""

import re
import unicodedata
from collections import Counter
from typing import Annotated

from fastapi import APIRouter, Query

from longthread.client.operation import USER
from longthread.errors import NotFoundError
from longthread.records.base import ProjectName, check_id, storable
from longthread.records.inspection import Entity, FoundPassage, Neighbourhood
from longthread.retrieval.search import passages
from longthread.retrieval.view import View
from longthread.server.inspector.findings import excerpts
from longthread.server.replies import Json, PathId, TenantCore
from longthread.server.routes import holder
from longthread.store import graph, inspection

router = APIRouter(tags=["inspector"])

_MOST_LISTED, _MOST_NEIGHBOURS, _SAMPLED_MENTIONS, _QUOTED_MENTIONS = 200, 16, 200, 30


@router.get(f"{USER}/entities", response_model=holder("entities", list[Entity]))
def list_entities(
    core: TenantCore,
    user_id: PathId,
    containing: Annotated[str, Query(max_length=1000)] = "",
    project: ProjectName | None = None,
) -> Json:
    """List the 200 most mentioned names."""
    with core.view(user_id) as view:
        counts = inspection.mention_counts(view.connection, view.user_pk, project, _key(storable(containing)))
        counts -= Counter(key for _, key in _hidden_mentions(view))
        return Json({"entities": _labelled(view, _distinct(counts))[:_MOST_LISTED]})


@router.get(f"{USER}/entities/{{name}}", response_model=Neighbourhood)
def get_neighbourhood(core: TenantCore, user_id: PathId, name: PathId, project: ProjectName | None = None) -> Json:
    """List the names that are mentioned together with this one, and its latest mentions."""
    key = _key(check_id(name, "name"))
    with core.view(user_id) as view:
        hidden = _hidden_mentions(view)
        said = inspection.latest_mentions(view.connection, view.user_pk, project, key)
        pks = [pk for pk in said if (pk, key) not in hidden]
        if not (pks and (own := _labelled(view, {key: len(pks)}))):
            raise NotFoundError(f"name: this user's history does not mention {name!r}", field="name")
        pairs = set(graph.entities_in(view.connection, pks[:_SAMPLED_MENTIONS])) - hidden
        beside = _distinct(Counter(sorted(other for _, other in pairs)))
        others = {other: count for other, count in beside.items() if key not in {other, *_parts(other)}}
        others = {other: count for other, count in others.items() if other not in _parts(key)}
        quoted = passages(view, [[each] for each in view.reader.chunks(pks[:_QUOTED_MENTIONS])], dict.fromkeys(pks, 0))
        shown = excerpts([each.text for each in quoted], own[0].label)
        latest = [FoundPassage(passage=each, excerpt=excerpt) for each, excerpt in zip(quoted, shown, strict=True)]
        return Json(Neighbourhood(**dict(own[0]), neighbours=_labelled(view, others)[:_MOST_NEIGHBOURS], latest=latest))


def _key(name: str) -> str:
    """Put a typed name into the form that the graph stores."""
    return unicodedata.normalize("NFKC", name.casefold()).strip()


def _spellings(key: str, text: str) -> list[str]:
    return re.findall(rf"(?<![A-Za-z]){re.escape(key)}(?![a-z])", unicodedata.normalize("NFKC", text), re.I)


def _hidden_mentions(view: View) -> set[tuple[int, str]]:
    visible = {chunk.pk: chunk.text for chunk in view.reader.load(list(view.reader.hidden))}
    return {
        (pk, key) for pk, key in graph.entities_in(view.connection, list(visible)) if not _spellings(key, visible[pk])
    }


def _labelled(view: View, counts: dict[str, int]) -> list[Entity]:
    """Give each its commonest spelling in its first and latest mention, and drop any that is hidden or masked there."""
    found = inspection.end_mentions(view.connection, view.user_pk, list(counts))
    visible = {chunk.pk: chunk.text for chunk in view.reader.chunks([pk for _, *ends in found for pk in ends])}
    labels = {}
    for key, *ends in found:
        if spelt := _spellings(key, "\n".join(visible.get(pk, "") for pk in ends)):
            labels[key] = max(sorted(spelt), key=spelt.count)
    return [Entity(name=key, label=labels[key], mentions=count) for key, count in counts.items() if key in labels]


def _parts(key: str) -> set[str]:
    """The graph holds "Priya Nair" under "Priya" and "Nair" too, a path under its file, and 王小明 under 小明."""
    ends = {key[1:], key[2:], key[:-1]} if len(key) in (3, 4) and key.isalpha() and min(key) >= "\u3400" else set()
    return {*key.split(), key.rpartition("/")[2], key.partition("/")[0], *ends} - {key}


def _distinct(counts: Counter[str]) -> dict[str, int]:
    """Leave out a part of a name that is never mentioned without the whole."""
    parts = {part for key, count in counts.items() for part in _parts(key) if counts[part] <= count}
    return {key: count for key, count in counts.most_common(_MOST_LISTED * 3) if key not in parts}
