"""The graph's keys as people read them: in the case that they were written in, and each name once."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence

from sqlalchemy import Connection

from longthread.records.inspection import Entity
from longthread.store import inspection


def spelt(connection: Connection, user_pk: int | None, keys: Sequence[str]) -> dict[str, str]:
    """Each key's commonest spelling in its first and its latest mention."""
    spellings: dict[str, Counter[str]] = {key: Counter() for key in keys}
    for key, text in inspection.texts_mentioning(connection, user_pk, keys):
        pattern = rf"(?<![A-Za-z]){re.escape(key)}(?![a-z])"
        spellings[key].update(re.findall(pattern, unicodedata.normalize("NFKC", text), re.I))
    return {key: max(sorted(found), key=found.__getitem__, default=key) for key, found in spellings.items()}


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
