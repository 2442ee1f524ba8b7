"""The page's routes for the graph of names, which it shows as they were written and each once."""

import re
import unicodedata
from typing import Annotated

from fastapi import APIRouter, Query

from longthread.client.operation import USER
from longthread.errors import NotFoundError
from longthread.records.base import check_id, storable
from longthread.records.inspection import Entity, FoundPassage, Neighbourhood
from longthread.retrieval.search import passages
from longthread.retrieval.view import View
from longthread.server.inspector.findings import excerpts
from longthread.server.replies import Json, PathId, TenantCore
from longthread.server.routes import holder
from longthread.store import inspection

router = APIRouter(tags=["inspector"])

_MOST_LISTED, _MOST_NEIGHBOURS, _SAMPLED_MENTIONS, _QUOTED_MENTIONS = 200, 16, 200, 30


@router.get(f"{USER}/entities", response_model=holder("entities", list[Entity]))
def list_entities(core: TenantCore, user_id: PathId, containing: Annotated[str, Query(max_length=1000)] = "") -> Json:
    """List the 200 most mentioned names."""
    with core.view(user_id) as view:
        counts = inspection.mention_counts(view.connection, view.user_pk, _key(storable(containing)))
        return Json({"entities": _labelled(view, _distinct(counts))[:_MOST_LISTED]})


@router.get(f"{USER}/entities/{{name}}", response_model=Neighbourhood)
def get_neighbourhood(core: TenantCore, user_id: PathId, name: PathId) -> Json:
    """List the names that are mentioned together with this one, and its latest mentions."""
    key = _key(check_id(name, "name"))
    with core.view(user_id) as view:
        pks = inspection.latest_mentions(view.connection, view.user_pk, key)
        if not (own := _labelled(view, {key: len(pks)})):
            raise NotFoundError(f"name: this user's history does not mention {name!r}", field="name")
        beside = _distinct(inspection.mention_counts(view.connection, view.user_pk, "", pks[:_SAMPLED_MENTIONS]))
        others = {other: count for other, count in beside.items() if key not in {other, *_parts(other)}}
        others = {other: count for other, count in others.items() if other not in _parts(key)}
        quoted = passages(view, [[each] for each in view.reader.chunks(pks[:_QUOTED_MENTIONS])], dict.fromkeys(pks, 0))
        shown = excerpts([each.text for each in quoted], own[0].label)
        latest = [FoundPassage(passage=each, excerpt=excerpt) for each, excerpt in zip(quoted, shown, strict=True)]
        return Json(Neighbourhood(**dict(own[0]), neighbours=_labelled(view, others)[:_MOST_NEIGHBOURS], latest=latest))


def _key(name: str) -> str:
    """Put a typed name into the form that the graph stores."""
    return unicodedata.normalize("NFKC", name.casefold()).strip()


def _labelled(view: View, counts: dict[str, int]) -> list[Entity]:
    """Give each its commonest spelling in its first and latest mention, and drop any that is hidden or masked there."""
    found = inspection.end_mentions(view.connection, view.user_pk, list(counts))
    visible = {chunk.pk: chunk.text for chunk in view.reader.chunks([pk for _, *ends in found for pk in ends])}
    labels = {}
    for key, *ends in found:
        text = unicodedata.normalize("NFKC", "\n".join(visible.get(pk, "") for pk in ends))
        if spelt := re.findall(rf"(?<![A-Za-z]){re.escape(key)}(?![a-z])", text, re.I):
            labels[key] = max(sorted(spelt), key=spelt.count)
    return [Entity(name=key, label=labels[key], mentions=count) for key, count in counts.items() if key in labels]


def _parts(key: str) -> set[str]:
    """The graph holds "Priya Nair" under "Priya" and "Nair" too, a path under its file, and 王小明 under 小明."""
    ends = {key[1:], key[2:], key[:-1]} if len(key) in (3, 4) and key.isalpha() and min(key) >= "\u3400" else set()
    return {*key.split(), key.rpartition("/")[2], key.partition("/")[0], *ends} - {key}


def _distinct(counts: dict[str, int]) -> dict[str, int]:
    """Leave out a part of a name that is never mentioned without the whole."""
    parts = {part for key, count in counts.items() for part in _parts(key) if counts.get(part, 0) <= count}
    return {key: count for key, count in counts.items() if key not in parts}
