"""The labelled clauses and pairs of statements that the distiller's models are fitted on."""

import functools
import json
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.distillation import LABELS, shuffled_turns
from longthread.language.facts.clauses import clauses

WRITTEN = "written"


class Example(NamedTuple):
    source: str
    group: str
    """Examples of one group are held out together."""
    plain: str
    text: str
    move: str
    kind: str | None = None
    changes: bool | None = None
    subject: str | None = None
    claims: tuple[tuple[int, int], ...] = ()


class Change(NamedTuple):
    subject: str
    kind: str
    earlier: str
    replacing: str
    beside: str
    forgetting: str


@functools.cache
def read(name: str) -> dict[str, Any]:
    return tomllib.loads((LABELS / f"{name}.toml").read_text(encoding="utf-8"))


def _rows(table: str) -> Iterator[list[str]]:
    for language in ("en", "zh"):
        yield from (line.split(" | ") for line in read(f"changes_{language}")[table].strip().splitlines())


def changes() -> list[Change]:
    return [Change(*head.split(), *rest) for head, *rest in _rows("lines")]


def partial_changes() -> list[list[str]]:
    return list(_rows("partly"))


def compatible() -> list[list[str]]:
    return list(_rows("beside"))


def written() -> Iterator[Example]:
    def example(text: str, move: str, group: str = "", **labels: Any) -> Iterator[Example]:
        """A line of several clauses counts whole, since the label does not say which one it is for."""
        found = clauses(text)
        yield Example(WRITTEN, group or text, found[0].plain if len(found) == 1 else text, text, move, **labels)

    for language in ("en", "zh"):
        for name, lines in read(f"sentences_{language}").items():
            for text in lines.strip().splitlines():
                if name in ("fact", "project", "preference", "instruction"):
                    yield from example(text, "lasting", kind=name, changes=False)
                elif name == "changed":
                    yield from example(text, "lasting", changes=True)
                else:
                    yield from example(text, name)
    for each in changes():
        said = {"group": each.earlier, "subject": each.subject}
        yield from example(each.earlier, "lasting", kind=each.kind, changes=False, **said)
        yield from example(each.replacing, "lasting", kind=each.kind, changes=True, **said)
        yield from example(each.beside, "lasting", each.earlier)
        yield from example(each.forgetting, "forget", **said)
    for table in read("constraints").values():
        for text in table["constraints"]:
            yield from example(text, "lasting", changes=False)
        for text in table["requests"]:
            yield from example(text, "other")


def public(data: Path) -> Iterator[Example]:
    """The clauses of the development sample. The held-out one is never read here."""
    sample = json.loads((LABELS / "distillation_development.json").read_text(encoding="utf-8"))
    for source, labelled in sample["sources"].items():
        texts = dict(shuffled_turns(data, source))
        for ref, labels in labelled["turns"].items():
            for start, end, plain in clauses(texts[ref]):
                claims = tuple((first - start, last - start) for first, last in labels if start <= first < last <= end)
                if claims or not any(first < end and start < last for first, last in labels):
                    move, turn = "lasting" if claims else "other", f"{source}/{ref}"
                    yield Example(source, turn, plain, texts[ref][start:end], move, claims=claims)
