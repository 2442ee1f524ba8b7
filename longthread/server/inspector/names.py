"""The graph's keys as people read them: in the case that they were written in, and each name once."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from longthread.records.inspection import Entity
from longthread.retrieval.view import View
from longthread.store import inspection


def labelled(view: View, entities: Sequence[Entity]) -> list[Entity]:
    """Give each its commonest spelling in its first and latest mention, and drop any that is hidden or masked there."""
    found = inspection.texts_mentioning(view.connection, view.user_pk, [each.name for each in entities])
    visible = {chunk.pk: chunk.text for chunk in view.reader.chunks([pk for _, pk, _ in found])}
    spellings: dict[str, list[str]] = defaultdict(list)
    for key, pk, stored in found:
        text = unicodedata.normalize("NFKC", visible.get(pk, ""))
        if (spelt := re.findall(rf"(?<![A-Za-z]){re.escape(key)}(?![a-z])", text, re.I)) or visible.get(pk) == stored:
            spellings[key] += spelt
    labels = {key: max(sorted(spelt), key=spelt.count, default=key) for key, spelt in spellings.items()}
    return [each.model_copy(update={"label": labels[each.name]}) for each in entities if each.name in labels]


def is_part(short: str, long: str) -> bool:
    """The graph holds "Priya Nair" under "Priya" and "Nair" too, a path under its file, and 王小明 under 小明."""
    return short != long and short in _parts(long)


def _parts(key: str) -> set[str]:
    ends = {key[1:], key[2:], key[:-1]} if len(key) in (3, 4) and key.isalpha() and min(key) >= "\u3400" else set()
    return {*key.split(), key.rpartition("/")[2], key.partition("/")[0], *ends} - {key}


def distinct(entities: Sequence[Entity]) -> list[Entity]:
    """A name and its parts are listed once, by the form that is mentioned most, or else by the longest."""
    counts = {each.name: each.mentions for each in entities}
    wholes = defaultdict(list)
    for key in counts:
        for part in _parts(key) & counts.keys():
            wholes[part].append(key)
    left_out = set()
    for part, longer in wholes.items():
        if any(counts[key] >= counts[part] for key in longer):
            left_out.add(part)
        elif len(longer) == 1:  # two people may share a first name
            left_out.add(longer[0])
    return [each for each in entities if each.name not in left_out]
